"""The Starlette application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from strawberry import Schema

from gateway import pages
from gateway.access.gate import Gate
from gateway.operations.engine import Engine
from gateway.operations.errors import Refusal
from gateway.operations.pipeline import Pipeline
from gateway.settings import Settings
from gateway.telemetry import metrics
from gateway.transports.asgi import address_of, headers_of
from gateway.transports.http import HttpEndpoint
from gateway.transports.websocket import SocketEndpoint
from resolvers.errors import FleetError
from resolvers.fleet.source import SourceState
from resolvers.runtime import Fleet
from schema import build_schema


def create_app(settings: Settings, *, schema: Schema | None = None) -> Starlette:
    """Raises SettingsError. The sources start with the application's lifespan.

    `app.state.fleet` is the fleet. Setting `app.state.draining` ends event streams and turns
    /readyz off, which a server should do before it waits for connections to close.
    """
    fleet, gate, draining = Fleet(settings), Gate(settings), asyncio.Event()
    schema = schema or build_schema(prefix=settings.federation.prefix)
    pipeline = Pipeline(Engine(schema, fleet, settings), settings)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with fleet, aclosing(gate), pipeline.running():
            lag = asyncio.create_task(metrics.watch_loop_lag())
            try:
                yield
            finally:
                lag.cancel()

    probes = _Probes(fleet, gate, draining)
    routes = [
        Route("/graphql", HttpEndpoint(pipeline, gate, settings.limits.body_bytes, draining)),
        WebSocketRoute("/graphql", SocketEndpoint(pipeline, gate, settings.limits)),
        Route("/healthz", probes.health),
        Route("/readyz", probes.readiness),
        Route("/metrics", probes.metrics),
        *pages.routes(settings.federation.prefix),
    ]
    app = Starlette(routes=routes, middleware=_cors(settings), lifespan=lifespan)
    app.state.fleet, app.state.draining = fleet, draining
    return app


def _cors(settings: Settings) -> list[Middleware]:
    if not settings.server.cors_origins:
        return []
    cors = Middleware(
        CORSMiddleware,
        allow_origins=settings.server.cors_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["retry-after", "x-request-id"],
    )
    return [cors]


class _Probes:
    def __init__(self, fleet: Fleet, gate: Gate, draining: asyncio.Event) -> None:
        self._fleet = fleet
        self._gate = gate
        self._draining = draining
        self._has_loaded = False

    async def health(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readiness(self, _: Request) -> Response:
        """Once ready, always ready: a replica is most wanted while its upstreams are down."""
        if self._draining.is_set():
            return PlainTextResponse("shutting down\n", 503)
        self._has_loaded = self._has_loaded or all(
            source.state is not SourceState.LOADING for source in self._fleet.sources()
        )
        return PlainTextResponse(*(("ok\n", 200) if self._has_loaded else ("loading\n", 503)))

    async def metrics(self, request: Request) -> Response:
        try:
            await self._gate.admit_to_metrics(headers_of(request.scope), address_of(request.scope))
        except FleetError as error:
            refusal = Refusal.of(error)
            headers = {name.decode(): value.decode() for name, value in refusal.headers}
            return PlainTextResponse(f"{error}\n", refusal.status or 403, headers)
        return Response(metrics.exposition(self._fleet.sources()), media_type=CONTENT_TYPE_LATEST)
