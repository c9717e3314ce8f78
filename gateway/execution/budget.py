"""One operation's limits: how many values it may produce, and how long before it yields."""

from math import inf

from resolvers.core.time_slice import TimeSlice


class TooManyValues(Exception):
    def __init__(self, limit: float) -> None:
        super().__init__(
            f"The answer would hold more than {limit:,} values. Ask for fewer rows or fields."
        )
        self.extensions = {"code": "LIMIT_EXCEEDED"}


class Budget(TimeSlice):
    __slots__ = ("limit", "spent")

    def __init__(self, max_values: int | None, *, may_pause: bool) -> None:
        super().__init__(may_pause=may_pause)
        self.limit = inf if max_values is None else max_values
        self.spent = 0

    def spend(self, values: int) -> None:
        self.spent += values
        if self.spent > self.limit:
            raise TooManyValues(self.limit)
