"""A clock that moves only when a test says so."""

import asyncio
import time
from dataclasses import dataclass

from resolvers.core.clock import Clock


@dataclass(eq=False)
class _Timer:
    due: float
    callback: object
    pending: list

    def cancel(self):
        if self in self.pending:
            self.pending.remove(self)


class ManualClock(Clock):
    def __init__(self):
        self._now, self._timers = time.time(), []
        # Every sleep that was asked for, in seconds.
        self.sleeps = []

    def time(self):
        return self._now

    monotonic = time

    def call_later(self, seconds, callback):
        self._timers.append(timer := _Timer(self._now + seconds, callback, self._timers))
        return timer

    async def sleep(self, seconds):
        self.sleeps.append(seconds)
        woken = asyncio.Event()
        self.call_later(seconds, woken.set)
        await woken.wait()

    def advance(self, seconds):
        self._now += seconds
        for timer in [each for each in self._timers if each.due <= self._now]:
            timer.cancel()
            timer.callback()

    def ticking(self, check, seconds=10):
        """For `eventually`: lets time pass before each attempt."""
        return lambda: self.advance(seconds) or check()
