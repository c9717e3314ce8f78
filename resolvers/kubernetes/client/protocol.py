"""What reading a cluster needs: its own API server offers it, and so does a tunnel to a child."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol


class Api(Protocol):
    @property
    def identity(self) -> str: ...

    async def request(
        self,
        method: str,
        path: str,
        *,
        call: str,
        params: Mapping[str, str] | None = None,
        timeout: float = ...,
    ) -> bytes: ...

    def watch(
        self, path: str, *, call: str, params: Mapping[str, str], deadline: float
    ) -> AbstractAsyncContextManager[AsyncIterator[list[bytes]]]: ...
