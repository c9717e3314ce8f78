"""Decides when a whole source is down, as opposed to one of its keys."""

from resolvers.core.errors import UpstreamError

_FAILURES_TO_OPEN = 3
_REFUSALS = (400, 404, 409, 410, 422)


class KeyRefused(UpstreamError):
    """The upstream is well, and has no answer for this key."""


class DeadlineMissed(UpstreamError):
    pass


def is_refusal(key: str, error: UpstreamError) -> bool:
    return isinstance(error, KeyRefused) or (key != "" and error.status in _REFUSALS)


class Breaker:
    """While it is open nobody waits for the source, and only its main list is tried."""

    def __init__(self) -> None:
        # What opened it; None while it is closed.
        self.error: UpstreamError | None = None
        self.failed_at = 0.0
        self._answered_at = 0.0
        self._failures = 0

    def answered(self, at: float) -> None:
        self._answered_at = max(at, self._answered_at)
        if at >= self.failed_at:
            self.error, self._failures = None, 0

    def failed(self, error: UpstreamError, *, asked_at: float, now: float, again: bool) -> None:
        """`again`: this key was failing already, which says nothing new about the others."""
        if self._answered_at > asked_at:
            return
        self.failed_at = now
        self._failures += not again
        silent = isinstance(error, DeadlineMissed) and not again
        if self.error or silent or error.status == 429 or self._failures >= _FAILURES_TO_OPEN:
            self.error = error
