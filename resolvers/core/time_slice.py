"""Lets long computations share the event loop, fairly between callers.

An operation begins at once. If it outlasts its first slice, it waits in its caller's queue, and
the callers take turns at one slice each. Between two slices the loop is left to everything else.
"""

import asyncio
from collections import deque
from math import inf
from time import perf_counter

SLICE_SECONDS = 0.01
# One upstream call takes tens of turns of the loop, and the mirror does little in each. So between
# two slices they get this many turns, or as long as the last slice took if that ends first.
TURNS_BETWEEN_SLICES = 30
# Less is no more than it costs to read and answer any request.
_NEGLIGIBLE_SECONDS = 0.001
# Large answers that are built side by side, each for another caller.
_LARGE_AT_ONCE = 4


class TimeSlice:
    """How long one operation may run before it yields. All of its tasks share it.

    Hot loops test `perf_counter() > pause_at` themselves, which saves making a coroutine.
    """

    # Set on the class, since most operations never change them.
    is_queued = is_large = is_admitted = False
    waiters = 0
    # Seconds, in the slices that it waited for.
    used = 0.0
    _is_first = True
    _turn: asyncio.Event | None = None

    def __init__(self, caller: str = "") -> None:
        self.caller = caller
        now = perf_counter()
        # Of the current slice. None from when it is granted until the work takes it up.
        self.began_at: float | None = now
        self.pause_at = now + SLICE_SECONDS
        if _schedulers and (scheduler := _active_scheduler()):
            self.pause_at -= scheduler.first_slices

    async def pause(self) -> None:
        """Waits for the next slice if this one is used up. Call it before each stretch of work."""
        while perf_counter() > self.pause_at:
            await self._wait()
            if self.began_at is None:
                self.began_at = perf_counter()
                self.pause_at = self.began_at + SLICE_SECONDS
                return

    def finish(self) -> None:
        """Counts work that never paused, or a hundred such operations could run in a row."""
        if self._is_first and self.began_at is not None:
            self._is_first = False
            if (seconds := perf_counter() - self.began_at) > _NEGLIGIBLE_SECONDS:
                _scheduler().first_slices += seconds

    def mark_large(self) -> None:
        """It holds much memory until it ends, so it should not advance beside many like it."""
        self.is_large = True
        if _active_scheduler():
            self.pause_at = -inf

    def wake(self) -> None:
        assert self._turn is not None
        self.is_queued, self.began_at = False, None
        self._turn.set()
        self._turn.clear()

    async def _wait(self) -> None:
        self.finish()
        self._turn = self._turn or asyncio.Event()
        if not self.is_queued:
            self.is_queued = True
            _scheduler().add(self)
        self.waiters += 1
        try:
            await self._turn.wait()
        finally:
            self.waiters -= 1


class _Queue:
    """One caller's waiting operations. Short and long ones get alternate slices.

    So clients that share a name, as local ones do, do not wait behind all of each other's work.
    """

    def __init__(self) -> None:
        self.short: deque[TimeSlice] = deque()
        self.long: deque[TimeSlice] = deque()
        self.prefers_long = False

    def add(self, work: TimeSlice) -> None:
        (self.short if work.used < SLICE_SECONDS else self.long).append(work)

    def pop(self) -> TimeSlice | None:
        preferred = self.long if self.prefers_long else self.short
        queue = preferred or self.short or self.long
        return queue.popleft() if queue else None


class _Scheduler:
    """Hands out the slices of one event loop. It exists only while there is heavy work."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        # Seconds that new operations have run since the last slice. Together they get one slice.
        self.first_slices = 0.0
        self._loop = loop
        # By caller. It is the first one's turn.
        self._queues: dict[str, _Queue] = {}
        self._not_admitted: dict[str, deque[TimeSlice]] = {}
        # Only those that are queued, so one that waits for an upstream holds nobody up.
        self._large: set[TimeSlice] = set()
        self._running: TimeSlice | None = None
        self._used = 0.0
        self._yield_loop()

    def add(self, work: TimeSlice) -> None:
        if work is self._running:
            return  # Its place depends on what it is about to be charged.
        if work.is_large and not work.is_admitted:
            self._not_admitted.setdefault(work.caller, deque()).append(work)
            return
        if work.is_large:
            self._large.add(work)
        if work.caller not in self._queues:
            self._queues[work.caller] = _Queue()
        self._queues[work.caller].add(work)

    def _yield_loop(self) -> None:
        # Work that cannot pause overruns its slice.
        until, self._used = perf_counter() + max(self._used, SLICE_SECONDS), 0.0
        self._loop.call_soon(self._count_turn, TURNS_BETWEEN_SLICES, until)

    def _count_turn(self, left: int, until: float) -> None:
        if left > 1 and perf_counter() < until:
            self._loop.call_soon(self._count_turn, left - 1, until)
        else:
            self.first_slices = 0.0
            self._wake_next()

    def _wake_next(self) -> None:
        if work := self._next():
            self._running = work
            work.wake()
            # The loop runs it straight after the tasks that were woken.
            self._loop.call_soon(self._charge, work)
        else:
            del _schedulers[self._loop]

    def _charge(self, work: TimeSlice) -> None:
        seconds = 0.0 if work.began_at is None else perf_counter() - work.began_at
        work.used += seconds
        self._used += seconds
        self._running = None
        if work.is_queued:
            self.add(work)
        if self._used < SLICE_SECONDS:
            return self._wake_next()
        queue = self._queues[work.caller] = self._queues.pop(work.caller)
        queue.prefers_long = not queue.prefers_long
        return self._yield_loop()

    def _next(self) -> TimeSlice | None:
        while True:
            self._admit_large()
            if not self._queues:
                return None
            caller = next(iter(self._queues))
            if (work := self._queues[caller].pop()) is None:
                del self._queues[caller]
                continue
            self._large.discard(work)
            if work.waiters:
                return work
            work.is_queued = False  # It was cancelled.

    def _admit_large(self) -> None:
        building = {work.caller for work in self._large}
        for caller in list(self._not_admitted):
            if caller not in building and len(self._large) < _LARGE_AT_ONCE:
                waiting = self._not_admitted.pop(caller)
                work = waiting.popleft()
                work.is_admitted = True
                self.add(work)
                if waiting:
                    self._not_admitted[caller] = waiting


_schedulers: dict[asyncio.AbstractEventLoop | None, _Scheduler] = {}


def _active_scheduler() -> _Scheduler | None:
    # An operation that never suspends needs no running loop.
    return _schedulers.get(asyncio._get_running_loop())


def _scheduler() -> _Scheduler:
    loop = asyncio.get_running_loop()
    if loop not in _schedulers:
        _schedulers[loop] = _Scheduler(loop)
    return _schedulers[loop]
