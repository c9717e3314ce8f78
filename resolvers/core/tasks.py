"""Background tasks with an owner, so that none fails unnoticed or outlives what started it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from prometheus_client import Counter

from resolvers.core.clock import SYSTEM_CLOCK, Clock

T = TypeVar("T")

_log = logging.getLogger("fleetgraph.tasks")
_failures = Counter(
    "fleetgraph_task_failures_total", "Unexpected exceptions in background tasks.", ["task"]
)

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 30.0


class Tasks:
    """A task's `name` labels a metric, so it comes from a fixed set."""

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """For work whose failure is an answer to whoever awaits it."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """The work goes on to its end even if the caller is cancelled."""
        task = self.start(work)
        await asyncio.wait([task])
        return task.result()

    def spawn(self, work: Coroutine[Any, Any, T], name: str) -> asyncio.Task[T]:
        """For work that runs once. A failure is logged and counted."""

        def report(task: asyncio.Task[T]) -> None:
            if not task.cancelled() and (error := task.exception()):
                report_failure(name, error)

        task = self.start(work)
        task.set_name(name)
        task.add_done_callback(report)
        return task

    def supervise(self, work: Callable[[], Awaitable[object]], name: str) -> asyncio.Task[None]:
        """Calls `work` again after each failure, with backoff, until it returns."""
        return self.spawn(self._keep_running(work, name), name)

    async def wait(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def close(self, grace: float = 0.0) -> None:
        if grace and self._running:
            await asyncio.wait(self._running, timeout=grace)
        # In rounds: a task may start another as it ends, and libraries can swallow a cancellation.
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=0.1)

    async def _keep_running(self, work: Callable[[], Awaitable[object]], name: str) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            started = self._clock.monotonic()
            try:
                await work()
            except Exception as error:
                report_failure(name, error)
            else:
                return
            if self._clock.monotonic() - started > _LONGEST_BACKOFF:
                backoff = _FIRST_BACKOFF
            await self._clock.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log it when the task is collected.


def report_failure(name: str, error: BaseException) -> None:
    _failures.labels(name).inc()
    _log.error("the background task %r failed", name, exc_info=error)
