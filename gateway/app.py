"""The Starlette application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from strawberry import Schema

from gateway import pages
from gateway.auth.access import AccessControl
from gateway.fleet_metrics import FleetMetrics
from gateway.operations.engine import Engine
from gateway.operations.pipeline import Pipeline
from gateway.probes import Probes
from gateway.settings import Settings
from gateway.telemetry import metrics
from gateway.transports.http import HttpEndpoint
from gateway.transports.websocket import SocketEndpoint
from resolvers.mutations.reservations.repair import start_repairs
from resolvers.runtime.fleet import Fleet
from schema import build_schema


def create_app(settings: Settings, *, schema: Schema | None = None) -> Starlette:
    """Raises SettingsError. The sources start with the application's lifespan.

    `app.state.fleet` is the fleet. Setting `app.state.draining` ends event streams and turns
    /readyz off, which a server should do before it waits for connections to close.
    """
    return app_for(Fleet(settings), settings, schema)


def app_for(fleet: Fleet, settings: Settings, schema: Schema | None) -> Starlette:
    access, draining = AccessControl(settings), asyncio.Event()
    schema = schema or build_schema(**settings.federation.model_dump())
    pipeline = Pipeline(Engine(schema, fleet, settings), settings)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with fleet, aclosing(access), pipeline.running():
            fleet.tasks.supervise(metrics.watch_loop_lag, "loop lag")
            start_repairs(fleet)
            yield

    probes = Probes(fleet, access, draining)
    http = HttpEndpoint(pipeline, access, settings.limits.body_bytes, draining)
    socket = SocketEndpoint(pipeline, access, settings.limits)
    # Starlette would redirect the second, to a URL without a proxy's prefix and scheme.
    paths = ("/graphql", "/graphql/")
    routes = [
        *(Route(path, http) for path in paths),
        *(WebSocketRoute(path, socket) for path in paths),
        Route("/healthz", probes.health),
        Route("/readyz", probes.readiness),
        Route("/metrics", probes.metrics),
        Route("/metrics/fleet", FleetMetrics(pipeline, access), methods=["GET"]),
        *pages.routes(settings.federation.prefix),
    ]
    middleware = [*_cors(settings), Middleware(_ahead_of_router, http)]
    app = Starlette(routes=routes, middleware=middleware, lifespan=lifespan)
    app.state.fleet, app.state.draining = fleet, draining
    return app


def _ahead_of_router(app: ASGIApp, endpoint: HttpEndpoint) -> ASGIApp:
    """The router and its exception handling would add a fifteenth to a small query."""

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        is_operation = scope.get("method") == "POST" and scope["path"] == "/graphql"
        return (endpoint if is_operation else app)(scope, receive, send)

    return route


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
