"""A timeout that a busy event loop does not use up."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_TICK_SECONDS = 0.02


@asynccontextmanager
async def responsive_timeout(seconds: float) -> AsyncIterator[None]:
    """Counts ticks, however late each one is: a reply may be waiting while the loop is busy."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: int) -> None:
        nonlocal timer
        if left > 0:
            timer = loop.call_later(_TICK_SECONDS, tick, left - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(_TICK_SECONDS, tick, math.ceil(seconds / _TICK_SECONDS) - 1)
        try:
            yield
        finally:
            timer.cancel()
