"""Reads of one child's API server, through its hub's socket proxy."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.api import KubernetesClient

T = TypeVar("T")

# `direct` leaves the address to the agent, inside the child. We dial nothing but the hub.
_PROXY = "/apis/proxies.clusternet.io/v1alpha1/sockets/{}/proxy/direct"
_GATE = "the SocketConnection feature gate"
_HINTS = {
    400: f"check that the child's clusternet-agent runs, with {_GATE} on",
    401: "renew the child's token, in the hub's clusternet.child_tokens or in its Secret",
    403: "grant this permission, in the hub or in the child; docs/kubernetes.md lists them",
    404: "check that clusternet-hub runs and that its APIService is available",
    503: f"check that clusternet-hub runs with {_GATE} on, and that the child has reported",
}


class Tunnel:
    """`find_token` is asked before the first call, and again whenever its token is refused."""

    def __init__(
        self,
        hub: KubernetesClient,
        cluster_id: str,
        child_id: str,
        find_token: Callable[[], Awaitable[str]],
    ) -> None:
        self._hub, self._cluster_id, self._prefix = hub, cluster_id, _PROXY.format(child_id)
        self._find_token = find_token
        self._finding = asyncio.Lock()
        self._token: str | None = None
        self._client: KubernetesClient | None = None

    @property
    def identity(self) -> str:
        return f"{self._hub.identity} {self._prefix}"

    async def request(
        self,
        method: str,
        path: str,
        *,
        call: str,
        params: Mapping[str, str] | None = None,
        timeout: float = 10.0,
    ) -> bytes:
        return await self._send(
            lambda client: client.request(method, path, call=call, params=params, timeout=timeout)
        )

    @asynccontextmanager
    async def watch(
        self, path: str, *, call: str, params: Mapping[str, str], deadline: float
    ) -> AsyncIterator[AsyncIterator[list[bytes]]]:
        async with AsyncExitStack() as stack:
            yield await self._send(
                lambda client: stack.enter_async_context(
                    client.watch(path, call=call, params=params, deadline=deadline)
                )
            )

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _send(self, send: Callable[[KubernetesClient], Awaitable[T]]) -> T:
        client = self._client or await self._instead_of(None)
        try:
            return await send(client)
        except UpstreamError as error:
            if error.status == 401:
                await self._instead_of(client)
            if self._client is client:
                error.hint = _HINTS.get(error.status or 0, error.hint)
                raise
        # The token has changed meanwhile, so that failure says nothing about the child.
        return await self._send(send)

    async def _instead_of(self, refused: KubernetesClient | None) -> KubernetesClient:
        async with self._finding:
            if self._client is refused and (token := await self._find_token()) != self._token:
                headers = {
                    "Impersonate-User": "clusternet",
                    "Impersonate-Extra-Clusternet-Token": token,
                }
                self._token = token
                self._client = self._hub.through(self._cluster_id, self._prefix, headers)
                if refused:
                    await refused.aclose()
            assert self._client is not None
            return self._client
