"""Keeps track of calls that may have taken effect although no answer said so."""

from typing import Self

from resolvers.core.errors import UpstreamError
from resolvers.mutations.outcome import WriteRefused

_MOST_UNANSWERED = 2
# Each lost race means that another writer got through, so this many can write at once.
MOST_RACES = 32
_RACES = (404, 409)


class UnconfirmedCalls:
    """Once a call is unanswered, any failure within is that one: nothing else is certain."""

    def __init__(self) -> None:
        self._unanswered: list[UpstreamError] = []

    def __bool__(self) -> bool:
        return bool(self._unanswered)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self and isinstance(error, UpstreamError | WriteRefused):
            raise self._unanswered[0] from None

    def note(self, error: UpstreamError) -> None:
        """Raises it, unless reading the object again can tell what to do."""
        if error.maybe_applied:
            self._unanswered.append(error)
        elif error.status not in _RACES:
            raise error

    def check_limit(self) -> None:
        if len(self._unanswered) >= _MOST_UNANSWERED:
            raise self._unanswered[0]
