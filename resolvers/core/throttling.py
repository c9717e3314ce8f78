"""Waits out an upstream's throttling during a write. A query serves what it has instead."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from resolvers.core.errors import UpstreamError

T = TypeVar("T")

# Less than the 30 s for which other writes wait for this one's lock.
DEADLINE_SECONDS = 20.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class _Deadline:
    """Counts from the first throttled call, so that waiting for a lock uses none of it."""

    def __init__(self) -> None:
        self._ends_at: float | None = None

    def seconds_left(self) -> float:
        self._ends_at = self._ends_at or time.monotonic() + DEADLINE_SECONDS
        return self._ends_at - time.monotonic()


_deadline: ContextVar[_Deadline | None] = ContextVar("throttling deadline", default=None)


@contextmanager
def waiting_out_throttling(enabled: bool = True) -> Iterator[None]:
    """The upstream calls within share one new deadline."""
    token = _deadline.set(_Deadline() if enabled else None)
    try:
        yield
    finally:
        _deadline.reset(token)


async def retry_throttled(call: Callable[[], Awaitable[T]]) -> T:
    """Calls once, unless within `waiting_out_throttling`. If nested, the outermost one retries."""
    if (deadline := _deadline.get()) is None:
        return await call()
    backoff = _FIRST_PAUSE
    while True:
        try:
            with waiting_out_throttling(False):
                return await call()
        except UpstreamError as error:
            pause = max(error.retry_after or 0, backoff) * random.uniform(1, 1.1)
            if not _is_throttled(error) or pause > deadline.seconds_left():
                raise
        await asyncio.sleep(pause)
        backoff = min(2 * backoff, _LONGEST_PAUSE)


def _is_throttled(error: UpstreamError) -> bool:
    asks_to_wait = error.status == 429 or (error.status == 503 and error.retry_after is not None)
    return asks_to_wait and not error.maybe_applied
