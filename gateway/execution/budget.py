"""One operation's limits: its values, its answer's bytes, and how long before it yields."""

from resolvers.core.time_slice import TimeSlice

# Such an answer takes a megabyte or more while it is built.
LARGE_ANSWER_VALUES = 50_000


class TooLarge(Exception):
    def __init__(self, limit: float, unit: str) -> None:
        super().__init__(
            f"The answer would hold more than {limit:,} {unit}. Ask for fewer rows or fields."
        )
        self.extensions = {"code": "LIMIT_EXCEEDED"}


class TooManyValues(TooLarge):
    def __init__(self, limit: float) -> None:
        super().__init__(limit, "values")


class TooManyBytes(TooLarge):
    def __init__(self, limit: float) -> None:
        super().__init__(limit, "bytes")


class Budget:
    __slots__ = ("_max_bytes", "is_estimate", "limit", "spent", "spent_bytes", "time")

    def __init__(self, max_values: float, max_bytes: float, time: TimeSlice) -> None:
        self.limit, self._max_bytes, self.time = max_values, max_bytes, time
        self.spent = self.spent_bytes = 0
        # Whether it was charged more than the answer holds.
        self.is_estimate = False

    def spend(self, values: int) -> None:
        self.spent += values
        if self.spent > self.limit:
            raise TooManyValues(self.limit)
        if self.spent > LARGE_ANSWER_VALUES and not self.time.is_large:
            self.time.mark_large()

    def spend_bytes(self, count: int) -> None:
        self.spent_bytes += count
        if self.spent_bytes > self._max_bytes:
            raise TooManyBytes(self._max_bytes)
