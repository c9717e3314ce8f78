"""What one operation may take: a number of values in all, and a slice of time at a stretch."""

import asyncio
from math import inf
from time import perf_counter

# Another request needs a few turns of the loop, and each turn waits for one slice.
SLICE_SECONDS = 0.01


class TooManyValues(Exception):
    def __init__(self, limit: float) -> None:
        super().__init__(
            f"The answer would hold more than {limit:,} values. Ask for fewer rows or fields."
        )
        self.extensions = {"code": "LIMIT_EXCEEDED"}


class Budget:
    def __init__(self, max_values: int | None, *, may_pause: bool) -> None:
        self.limit = inf if max_values is None else max_values
        self.spent = 0
        self.pause_at = perf_counter() + SLICE_SECONDS if may_pause else inf
        self._pausing = False

    def spend(self, values: int) -> None:
        self.spent += values
        if self.spent > self.limit:
            raise TooManyValues(self.limit)

    async def pause(self) -> None:
        """Waits for the next slice. All tasks of the operation share one per turn of the loop."""
        while perf_counter() > self.pause_at:
            if not self._pausing:
                self._pausing = True
                asyncio.get_running_loop().call_soon(self._renew)
            await asyncio.sleep(0)

    def _renew(self) -> None:
        self._pausing = False
        self.pause_at = perf_counter() + SLICE_SECONDS
