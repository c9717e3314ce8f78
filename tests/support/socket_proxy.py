"""Stands in for clusternet-hub, in front of a real hub API server and a real child's."""

import asyncio
import ssl
from contextlib import aclosing

import httpx
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from gateway.demo.serving import HttpSimulator

_SOCKETS = "/apis/proxies.clusternet.io/v1alpha1/sockets/"


class SocketProxy(HttpSimulator):
    """Cuts every watch of the child after `watch_seconds`, without a goodbye."""

    def __init__(self, hub, child, cluster_id, watch_seconds):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(hub.folder / "server.pem")
        super().__init__(tls=tls)
        self.cuts, self.violations = 0, []
        self._prefix = f"{_SOCKETS}{cluster_id}/proxy/direct"
        self._watch_seconds = watch_seconds
        self._hub, self._child = _client(hub), _client(child)

    async def stop(self):
        await super().stop()
        await self._hub.aclose()
        await self._child.aclose()

    def routes(self):
        return [Route("/{path:path}", self._handle, methods=["GET", "POST", "PATCH", "DELETE"])]

    async def _handle(self, request):
        path, given = request.url.path, request.headers
        headers = {k: v for k, v in given.items() if k.startswith(("authorization", "impersonate"))}
        if not path.startswith(_SOCKETS):
            return self._relay(self._hub, path, request, headers)
        token = given.get("impersonate-extra-clusternet-token")
        well_formed = path.startswith(f"{self._prefix}/") and request.method == "GET"
        if not (well_formed and token and given.get("impersonate-user") == "clusternet"):
            self.violations.append(f"{request.method} {path}")
            return PlainTextResponse("not what a hub expects", 400)
        # The real hub authenticates and authorises. Past that, it has no such API to route to.
        if (await self._hub.get(path, headers=headers)).status_code != 404:
            return self._relay(self._hub, path, request, headers)
        path, headers = path.removeprefix(self._prefix), {"authorization": f"Bearer {token}"}
        limit = self._watch_seconds if request.query_params.get("watch") == "true" else None
        return self._relay(self._child, path, request, headers, limit)

    def _relay(self, server, path, request, headers, limit=None):
        outgoing = server.build_request("GET", f"{path}?{request.url.query}", headers=headers)

        async def respond(scope, receive, send):
            async with aclosing(await server.send(outgoing, stream=True)) as reply:
                await send({"type": "http.response.start", "status": reply.status_code})
                try:
                    async with asyncio.timeout(limit):
                        async for chunk in reply.aiter_bytes():
                            await send(_body(chunk, more=True))
                    await send(_body(b"", more=False))
                except TimeoutError:
                    self.cuts += 1
                    await self.cut(scope, receive)

        return respond


def _client(server):
    trust = ssl.create_default_context(cafile=server.ca_file)
    return httpx.AsyncClient(base_url=server.url, verify=trust, timeout=None, trust_env=False)


def _body(data, *, more):
    return {"type": "http.response.body", "body": data, "more_body": more}
