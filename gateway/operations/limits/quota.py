"""A limit on what all callers hold together, of which one caller cannot deprive the others."""

from collections import Counter

# No one caller may use more of the reserve than one part in so many.
_RESERVE_PARTS = 4


class Quota:
    def __init__(self, limit: int, reserve: float) -> None:
        """`reserve` is the fraction of the limit that is added for callers who hold little."""
        self.limit = limit
        self.total = 0
        self._reserve = int(limit * reserve)
        self._held: Counter[str] = Counter()

    def allows(self, caller: str, amount: int = 1) -> bool:
        excess = self.total + amount - self.limit
        return excess <= 0 or (
            excess <= self._reserve
            and (self._held[caller] + amount) * _RESERVE_PARTS <= self._reserve
        )

    def held_by(self, caller: str) -> int:
        return self._held[caller]

    def add(self, caller: str, amount: int = 1) -> None:
        self.total += amount
        self._held[caller] += amount

    def remove(self, caller: str, amount: int = 1) -> None:
        self.add(caller, -amount)
        if not self._held[caller]:
            del self._held[caller]
