"""Ends a request or a stream when any one of several things happens."""

import asyncio
import time
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from resolvers.core.caller import Caller

T = TypeVar("T")

# For the last message to a client that may have stopped reading.
CLOSE_SECONDS = 2.0


async def first_of(**waits: Coroutine[Any, Any, object]) -> str:
    """Runs them until one ends, cancels the rest, and returns its name or raises its error."""
    tasks = {name: asyncio.create_task(wait) for name, wait in waits.items()}
    try:
        done, _ = await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
    name = next(name for name, task in tasks.items() if task in done)
    tasks[name].result()
    return name


async def while_connected(running: Awaitable[T], receive: Receive) -> T:
    """Awaits it in this task, where it may have begun. Raises ClientDisconnect."""

    async def watch() -> None:
        await disconnection(receive)
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(watch())
            try:
                return await running
            finally:
                watcher.cancel()
    except TimeoutError:
        if scope.expired():
            raise ClientDisconnect from None
        raise


async def disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":  # noqa: ASYNC110  it does not poll
        # A `receive` that always has a message would otherwise hold the loop.
        await asyncio.sleep(0)


async def expiry_of(caller: Caller) -> None:
    if caller.expires_at is None:
        await asyncio.Event().wait()
    else:
        await asyncio.sleep(caller.expires_at - time.time())
