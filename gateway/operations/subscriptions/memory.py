"""Estimates the memory that each caller's subscriptions keep, and limits it."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from gateway.operations.errors import RequestError
from gateway.operations.limits.quota import Quota
from gateway.operations.limits.shape import over_limit
from gateway.operations.request import Requester
from gateway.settings.limits import Limits

_ADVICE = "Close some, filter them, or use the same document and variables for many."


class SubscriptionMemory:
    def __init__(self, limits: Limits) -> None:
        self._quota = Quota(limits.subscription_bytes, limits.reserve)
        self._per_caller = limits.subscription_bytes_per_caller
        self._holders: Counter[tuple[str, Hashable]] = Counter()
        self._sizes: dict[tuple[str, Hashable], int] = {}

    @contextmanager
    def holding(self, by: Requester, what: Hashable, size: int) -> Iterator[None]:
        """What several of a caller's subscriptions share is counted once. Raises RequestError."""
        key = (by.account, what)
        if key not in self._holders:
            self._check(by, size)
            self._quota.add(by.account, size)
            self._sizes[key] = size
        self._holders[key] += 1
        try:
            yield
        finally:
            self._holders[key] -= 1
            if not self._holders[key]:
                del self._holders[key]
                self._quota.remove(by.account, self._sizes.pop(key))

    def _check(self, by: Requester, size: int) -> None:
        if by.has_own_name and self._quota.held_by(by.account) + size > self._per_caller:
            whose, limit, setting = "Your", self._per_caller, "subscription_bytes_per_caller"
        elif not self._quota.allows(by.account, size):
            whose, limit, setting = "All", self._quota.limit, "subscription_bytes"
        else:
            return
        full = over_limit(
            f"{whose} subscriptions would keep over {{}} bytes", limit, setting, _ADVICE
        )
        raise RequestError.of(full, 503, retry_after=5)
