"""GraphQL over HTTP."""

import asyncio
from contextlib import suppress
from functools import lru_cache

from graphql import GraphQLError
from starlette.requests import ClientDisconnect
from starlette.responses import RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from gateway import pages
from gateway.auth.access import AccessControl
from gateway.operations.documents import Operation
from gateway.operations.errors import RequestError, coded, request_error_for
from gateway.operations.pipeline import Pipeline
from gateway.operations.request import GraphQLRequest, Requester, from_json, from_query_string
from gateway.operations.responses import encode_request_error
from gateway.telemetry.logs import begin_request
from gateway.transports import asgi
from gateway.transports.framing import SSE, Framing, framing_for
from gateway.transports.lifetime import while_connected
from gateway.transports.streams import EventStream
from gateway.transports.unsent import holding
from resolvers.core.eager import begin
from resolvers.core.errors import BadUserInput

_JSON = b"application/json; charset=utf-8"
_GRAPHQL_JSON = b"application/graphql-response+json; charset=utf-8"
_EVENTS = SSE.media_type
_OFFERED = {
    "application/graphql-response+json": _GRAPHQL_JSON,
    "application/json": _JSON,
    "application/*": _JSON,
    "*/*": _JSON,
    "text/event-stream": _EVENTS,
}
# Answers are live, and differ by caller.
_NOT_CACHED = (b"cache-control", b"no-store")


class HttpEndpoint:
    def __init__(
        self, pipeline: Pipeline, access: AccessControl, body_limit: int, draining: asyncio.Event
    ) -> None:
        self._pipeline = pipeline
        self._access = access
        self._body_limit = body_limit
        self._draining = draining

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = asgi.headers_of(scope)
        if scope["method"] != "POST" and _wants_page(scope, given):
            return await _page(scope)(scope, receive, send)
        request_id = begin_request(given.get("x-request-id"))
        media_type = _media_type(given.get("accept", ""))
        headers = [(b"x-request-id", request_id.encode()), _NOT_CACHED]
        account = ""
        try:
            requester = await self._access.admit(given, asgi.address_of(scope), request_id)
            account = requester.account
            request = await self._read(scope, given, receive)
            if media_type is _EVENTS:
                stream = EventStream(scope, send, headers, SSE)
                return await self._stream(stream, request, requester, scope, receive)
            # Only a request that has to wait pays for watching its connection.
            begun = begin(self._answer(request, requester, scope))
            if not isinstance(begun, bytes | bytearray | Operation):
                begun = await while_connected(begun, receive)
            if isinstance(begun, Operation):
                stream = EventStream(scope, send, headers, _framing(given))
                return await self._serve(stream, begun, request, requester, receive)
            body, status = begun, 200
            del begun  # Compression is to free the body.
        except ClientDisconnect:
            return None
        except Exception as error:
            refusal = request_error_for(error, request_id)
            body = encode_request_error(refusal)
            # Clients of the older media type read errors only from a 200.
            status = refusal.status or (400 if media_type is _GRAPHQL_JSON else 200)
            headers += refusal.headers
        headers.append((b"content-type", _JSON if media_type is _EVENTS else media_type))
        if len(body) < asgi.COMPRESS_FROM:
            return await asgi.respond(send, status, headers, body)
        with suppress(ClientDisconnect):
            if asgi.accepts_gzip(given.get("accept-encoding", "")):
                with holding(scope, account, body):
                    body = await while_connected(asgi.compress(body, headers), receive)
            with holding(scope, account, body, is_written=True):
                await asgi.respond(send, status, headers, body)
        return None

    async def _answer(
        self, request: GraphQLRequest, by: Requester, scope: Scope
    ) -> bytes | Operation:
        """A subscription has no single answer, and is returned as it is."""
        operation = await self._prepare(request, by, scope)
        if operation.kind == "subscription":
            return operation
        return await self._pipeline.execute(operation, request.variables or {}, by)

    async def _read(self, scope: Scope, given: dict[str, str], receive: Receive) -> GraphQLRequest:
        if scope["method"] == "GET":
            return from_query_string(scope["query_string"])
        if scope["method"] != "POST":
            raise _not_allowed("Use GET or POST.", b"GET, POST")
        # A page elsewhere can send a form or plain text unasked, but JSON only after a preflight.
        if not _is_json(given.get("content-type", "")):
            problem = BadUserInput("Send the header 'Content-Type: application/json', in UTF-8.")
            raise RequestError.of(problem, 415)
        body = await asgi.read_body(receive, self._body_limit)
        if encoding := given.get("content-encoding"):
            body = asgi.decompress(body, encoding, self._body_limit)
        return from_json(body)

    async def _prepare(self, request: GraphQLRequest, by: Requester, scope: Scope) -> Operation:
        operation = await self._pipeline.prepare(request, by)
        if operation.kind == "mutation" and scope["method"] != "POST":
            raise _not_allowed("Mutations need POST.", b"POST")
        return operation

    async def _stream(
        self,
        stream: EventStream,
        request: GraphQLRequest,
        requester: Requester,
        scope: Scope,
        receive: Receive,
    ) -> None:
        try:
            operation = await while_connected(self._prepare(request, requester, scope), receive)
        except ClientDisconnect:
            return None
        except Exception as error:
            return await stream.fail(request_error_for(error, requester.request_id))
        return await self._serve(stream, operation, request, requester, receive)

    async def _serve(
        self,
        stream: EventStream,
        operation: Operation,
        request: GraphQLRequest,
        requester: Requester,
        receive: Receive,
    ) -> None:
        events = self._pipeline.subscribe(operation, request.variables or {}, requester)
        # A query or a mutation is drained like any other request.
        draining = self._draining if operation.kind == "subscription" else asyncio.Event()
        return await stream.serve(events, requester, receive, draining)


def _page(scope: Scope) -> Response:
    """The page's URLs are relative to /graphql. So is the redirect, to keep a proxy's prefix."""
    return RedirectResponse("../graphql") if scope["path"].endswith("/") else pages.graphiql()


def _wants_page(scope: Scope, given: dict[str, str]) -> bool:
    is_read = scope["method"] in ("GET", "HEAD")
    return is_read and asgi.preferences(given.get("accept", ""))[:1] == ("text/html",)


@lru_cache(maxsize=128)
def _media_type(accept: str) -> bytes:
    return next((_OFFERED[name] for name in asgi.preferences(accept) if name in _OFFERED), _JSON)


@lru_cache(maxsize=128)
def _is_json(content_type: str) -> bool:
    name, *parameters = content_type.lower().replace(" ", "").replace('"', "").split(";")
    charsets = {given for given in parameters if given.startswith("charset=")}
    return name == "application/json" and charsets <= {"charset=utf-8", "charset=utf8"}


def _not_allowed(message: str, allowed: bytes) -> RequestError:
    error = coded(GraphQLError(message), {"code": BadUserInput.code})
    return RequestError([error], 405, [(b"allow", allowed)])


def _framing(given: dict[str, str]) -> Framing:
    if framing := framing_for(given.get("accept", "")):
        return framing
    problem = "Subscriptions need a WebSocket, or the header 'Accept: text/event-stream'."
    raise RequestError.of(BadUserInput(problem))
