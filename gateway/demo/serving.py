"""The base of the HTTP simulators: Starlette routes, served in the running event loop."""

import asyncio
import errno
import os
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Protocol

import msgspec
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Match, Route
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from gateway.demo.faults import Fault, Garbage, Html, LostReply, Simulator, Status
from gateway.demo.objects import Json
from resolvers.core.errors import SettingsError

LOOPBACK = "127.0.0.1"


_PROXY_PAGE = "<!DOCTYPE html><html><head><title>Proxy</title></head><body>Sign in</body></html>"
# Longer than any client's idle limit, so that the client is always the one to close.
_KEEP_ALIVE_SECONDS = 600


class ObjectSource(Protocol):
    """Where the other simulators learn of nodes, pods and reservations."""

    def objects(self, plural: str) -> Sequence[Json]: ...


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextmanager
def explain_bind_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "no such address here"
        hint = "; choose another with --port" if code in (errno.EADDRINUSE, errno.EACCES) else ""
        raise SettingsError(f"cannot listen on {host} port {port}: {cause}{hint}") from error


def json_response(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


class HttpSimulator(Simulator):
    """Subclasses give `routes`. A call is counted under its route's name."""

    def __init__(
        self, *, host: str = LOOPBACK, port: int = 0, tls: ssl.SSLContext | None = None
    ) -> None:
        super().__init__()
        self.host = host
        self.port = port
        self._tls = tls
        self._state = ServerState()
        self._listener: asyncio.Server | None = None

    def routes(self) -> Sequence[Route]:
        raise NotImplementedError

    def not_found(self, request: Request) -> Response:
        """The answer to an unknown path or method."""
        return PlainTextResponse("404 page not found\n", 404)

    def call_name(self, route: Route, request: Request) -> str:
        return route.name

    @property
    def url(self) -> str:
        return self.url_at(self.host)

    def url_at(self, host: str) -> str:
        """For clients that know this machine by another name than the one it listens on."""
        return f"{'https' if self._tls else 'http'}://{authority(host, self.port)}"

    async def start(self) -> None:
        # uvicorn's Server would take over the signal handlers, and sleeps on its way down.
        if self._listener is not None:
            return
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )

        def connect() -> asyncio.Protocol:
            protocol = HttpToolsProtocol(config, self._state, {})
            protocol.access_log = False  # the setting of that name would alter a shared logger
            return protocol

        loop = asyncio.get_running_loop()
        with explain_bind_errors(self.host, self.port):
            self._listener = await loop.create_server(connect, self.host, self.port, ssl=self._tls)
        self.port = self._listener.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        """As if the process were killed, except that its state is kept for `start`."""
        if self._listener is None:
            return
        self._listener.close()
        self._listener = None
        await asyncio.sleep(0)  # connections that were just accepted register themselves
        for connection in list(self._state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        for task in self._state.tasks:
            task.cancel()
        await asyncio.gather(*self._state.tasks, return_exceptions=True)

    async def cut(self, scope: Scope, receive: Receive) -> None:
        """Breaks this request's connection."""
        for connection in list(self._state.connections):
            if isinstance(connection, HttpToolsProtocol) and connection.client == scope["client"]:
                connection.transport.abort()
        await disconnected(receive)

    @cached_property
    def _routes(self) -> Sequence[Route]:
        return self.routes()

    def _match(self, scope: Scope) -> Route | None:
        for route in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                return route
        return None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        # uvicorn would log both as crashes; here they are a stopped server and a client that left.
        with suppress(asyncio.CancelledError, ClientDisconnect):
            route = self._match(scope)
            request = Request(scope, receive)
            # Read first: a delayed call takes effect even if its client has given up by then.
            receive = _replaying(await request.body(), receive)
            call = self.call_name(route, request) if route else "not_found"
            fault = await self.admit(call)

            async def reply(message: Message) -> None:
                await self.wait_while_frozen(call)
                if not isinstance(fault, LostReply):
                    await send(message)

            app = _faulty_response(fault) or (route.app if route else self.not_found(request))
            await app(scope, receive, reply)
            if isinstance(fault, LostReply):
                await self.cut(scope, receive)


async def disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _faulty_response(fault: Fault | None) -> Response | None:
    match fault:
        case Garbage():
            return Response(b'{"items": [\x00\xff\n', media_type="application/json")
        case Status(code, body, headers):
            kind = "application/json" if body.startswith("{") else "text/plain"
            return Response(body, code, headers, kind)
        case Html(code):
            return HTMLResponse(_PROXY_PAGE, code)
    return None
