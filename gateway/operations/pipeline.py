"""The steps that every operation takes. Whatever is raised here, `request_error_for` words."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from time import perf_counter, time
from typing import TYPE_CHECKING, Any

from graphql import ExecutionResult, GraphQLError
from opentelemetry.trace import StatusCode, get_current_span

from gateway.auth.oidc import EXPIRED
from gateway.operations.documents import Documents, Operation
from gateway.operations.engine import Engine, refuse_bad_variables
from gateway.operations.errors import RequestError
from gateway.operations.limits.quota import Quota
from gateway.operations.limits.rate import RateLimiter
from gateway.operations.limits.shape import over_limit
from gateway.operations.persisted import PersistedQueries
from gateway.operations.request import GraphQLRequest, Requester
from gateway.operations.subscriptions import Subscriptions
from gateway.settings import Settings
from gateway.telemetry import metrics
from gateway.telemetry.logs import access_log
from resolvers.core.errors import BadUserInput, Unauthenticated
from resolvers.core.tasks import Tasks
from resolvers.runtime.context import Context

if TYPE_CHECKING:
    from gateway.telemetry.tracing import Tracing

Variables = dict[str, Any]


class Pipeline:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._limits = limits = settings.limits
        self._telemetry = settings.telemetry
        self._documents = Documents(engine.graphql_schema, limits)
        self._persisted = PersistedQueries(engine.fleet.cache)
        rate = limits.rate(with_auth=settings.auth is not None)
        self._rate = RateLimiter(rate, engine.fleet.cache) if rate else None
        self._tracing: Tracing | None = None
        self._mutations = Tasks()
        self._in_flight = Quota(limits.in_flight, limits.reserve)
        self._subscriptions = Quota(limits.subscriptions, limits.reserve)
        self._open_subscriptions = Subscriptions(engine, self._subscriptions.held_by)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out, finishes the mutations that have begun."""
        if self._telemetry.otlp_endpoint:
            from gateway.telemetry.tracing import Tracing

            self._tracing = Tracing(self._telemetry.otlp_endpoint)
        self._engine.fleet.tasks.supervise(self._engine.forget_rows, "stored rows")
        metrics.in_flight.set_function(lambda: self._in_flight.total)
        metrics.subscriptions.set_function(lambda: self._subscriptions.total)
        try:
            yield
        finally:
            await self._mutations.wait()
            self._documents.close()
            if self._rate:
                await self._rate.aclose()
            if self._tracing:
                await asyncio.to_thread(self._tracing.close)

    async def prepare(self, request: GraphQLRequest, requester: Requester) -> Operation:
        """Admits the request, and finds its validated operation."""
        # The token was checked with the headers, and the body may have come much later.
        if expires_at := requester.caller.expires_at:
            _refuse_expired(expires_at)
        if self._rate:
            self._rate.admit(requester.caller.name, requester.address)
        text = request.query
        persisted = request.extensions.get("persistedQuery") if request.extensions else None
        if persisted is not None:
            text = await self._persisted.resolve(persisted, text)
        if text is None:
            raise BadUserInput("The request has no query.")
        operation = await self._documents.operation(text, request.operation_name, requester.account)
        operation.cost.check(request.variables or {})
        if persisted is not None and request.query and not operation.is_private:
            await self._persisted.remember(text)
        if expires_at:
            _refuse_expired(expires_at)
        return operation

    async def execute(self, operation: Operation, variables: Variables, by: Requester) -> bytes:
        """Runs a query or a mutation."""
        if self._in_flight.total >= self._in_flight.limit:
            self._refuse_if_busy(by.account_for(operation.kind))
        run = self._traced if self._tracing else self._run
        if operation.kind == "query":
            return await run(operation, variables, by)
        # In a task of its own, which outlives a client that goes away.
        return await self._mutations.run(run(operation, variables, by))

    async def read(self, answer: Callable[[Context], Awaitable[bytes]], by: Requester) -> bytes:
        """Answers a request that is not GraphQL, within the limits of a query."""
        if self._rate:
            self._rate.admit(by.caller.name, by.address)
        self._refuse_if_busy(by.account)
        context = Context(self._engine.fleet, by.caller, by.request_id, by.account)
        seconds = self._limits.operation_time
        self._in_flight.add(by.account)
        try:
            async with asyncio.timeout(seconds):
                return await answer(context)
        except TimeoutError:
            late = over_limit("The request took more than {} seconds", seconds, "operation_time")
            raise RequestError.of(late, 503) from None
        finally:
            self._in_flight.remove(by.account)
            context.time_slice.finish()

    def _refuse_if_busy(self, account: str) -> None:
        if not (quota := self._in_flight).allows(account):
            busy = over_limit("{} operations are already running", quota.total, "in_flight")
            raise RequestError.of(busy, 503, retry_after=1)

    async def subscribe(
        self, operation: Operation, variables: Variables, by: Requester
    ) -> AsyncGenerator[bytes, None]:
        """Encoded responses: a subscription's events, or the one of a query or a mutation."""
        if operation.kind != "subscription":
            yield await self.execute(operation, variables, by)
            return
        quota, account = self._subscriptions, by.account_for(operation.kind)
        if not quota.allows(account):
            full = over_limit("{} subscriptions are open", quota.total, "subscriptions")
            raise RequestError.of(full, 503, retry_after=5)
        quota.add(account)
        try:
            async with aclosing(
                self._open_subscriptions.events(operation, variables, by)
            ) as events:
                async for event in events:
                    metrics.subscription_events.inc()
                    yield event
                    del event  # Or it would be kept until the next.
        finally:
            quota.remove(account)

    async def _traced(self, operation: Operation, variables: Variables, by: Requester) -> bytes:
        assert self._tracing is not None
        with self._tracing.operation(operation.kind, operation.name, by.request_id, by.headers):
            return await self._run(operation, variables, by)

    async def _run(self, operation: Operation, variables: Variables, by: Requester) -> bytes:
        started = perf_counter()
        context = self._engine.context(operation, by)
        result = self._engine.bind(operation, variables)(context, None)
        if not isinstance(result, ExecutionResult):
            result = await self._finish(result, operation, by.account_for(operation.kind))
        refuse_bad_variables(result, operation)
        response = await self._engine.encode(operation, result, context)
        context.time_slice.finish()
        seconds = perf_counter() - started
        metrics.operation_seconds[operation.kind, bool(result.errors)].observe(seconds)
        if result.errors and self._tracing:
            get_current_span().set_status(StatusCode.ERROR)
        if self._telemetry.access_log:
            _log_access(operation, by, result, seconds)
        return response

    async def _finish(
        self, running: Awaitable[ExecutionResult], operation: Operation, account: str
    ) -> ExecutionResult:
        # A mutation has no time limit: its caller must learn what was written, and each upstream
        # call within it has a deadline.
        seconds = self._limits.operation_time
        self._in_flight.add(account)
        try:
            async with asyncio.timeout(seconds if operation.kind == "query" else None):
                return await running
        except TimeoutError:
            late = over_limit("The query took more than {} seconds", seconds, "operation_time")
            return ExecutionResult(None, [GraphQLError(str(late), original_error=late)])
        finally:
            self._in_flight.remove(account)


def _refuse_expired(expires_at: float) -> None:
    if expires_at <= time():
        raise Unauthenticated(EXPIRED)


def _log_access(operation: Operation, by: Requester, result: ExecutionResult, took: float) -> None:
    fields = {
        "caller": by.caller.name,
        "operation": operation.name,
        "errors": len(result.errors or ()),
        "ms": round(took * 1000, 1),
    }
    access_log.info(operation.kind, extra=fields)
