"""Writes in progress. They belong to the process, not to the request that began them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class RunningWrites:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, write: Coroutine[Any, Any, T]) -> T:
        """The write goes on to its end although the caller disconnects or times out."""
        task = asyncio.create_task(write)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        # Not `shield`, which logs a failure that nobody awaited; the audit log has it.
        await asyncio.wait([task])
        return task.result()

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()
