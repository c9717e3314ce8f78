"""Lets long computations share the event loop with other requests."""

import asyncio
from math import inf
from time import perf_counter

# Another request needs a few turns of the loop, and each turn waits for one slice.
SLICE_SECONDS = 0.01


class TimeSlice:
    """How long one operation may run before it yields. Its tasks share one slice per loop turn.

    Hot loops test `perf_counter() > pause_at` themselves, which saves making a coroutine.
    """

    __slots__ = ("_pausing", "pause_at")

    def __init__(self, *, may_pause: bool = True) -> None:
        self.pause_at = perf_counter() + SLICE_SECONDS if may_pause else inf
        self._pausing = False

    async def pause(self) -> None:
        """Waits for the next slice if this one is used up. Call it before each stretch of work."""
        while perf_counter() > self.pause_at:
            if not self._pausing:
                self._pausing = True
                asyncio.get_running_loop().call_soon(self._renew)
            await asyncio.sleep(0)

    def _renew(self) -> None:
        self._pausing = False
        self.pause_at = perf_counter() + SLICE_SECONDS
