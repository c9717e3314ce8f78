"""Tells whoever waits that some source has new data or a new state."""

import asyncio


class Changes:
    def __init__(self) -> None:
        self.version = 0
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self.version += 1
        self._changed.set()
        self._changed.clear()

    async def wait(self, since: int, timeout: float | None = None) -> None:
        """Returns once `version` is past `since`, or the timeout has run out."""
        if self.version == since:
            try:
                async with asyncio.timeout(timeout):
                    await self._changed.wait()
            except TimeoutError:
                pass
