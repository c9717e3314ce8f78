"""One selection, run once for all of its subscribers."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple

from graphql import ExecutionResult, GraphQLError
from prometheus_client import Counter

from gateway.operations.documents import Operation
from gateway.operations.engine import Engine
from gateway.operations.errors import Formatted, RequestError, format_errors
from gateway.operations.responses import encode_result
from gateway.telemetry.logs import begin_request
from resolvers.core.caller import Caller
from resolvers.core.changes import Changes
from resolvers.runtime.context import Context
from resolvers.subscriptions.diff import Delivered, Evaluation, Topic, Update, evaluate
from resolvers.subscriptions.fingerprints import Rendered
from resolvers.subscriptions.throttle import CpuUsage, Throttle
from schema.core.subscriptions import rendered_event

_runs = Counter(
    "fleetgraph_subscription_runs",
    "Times that a subscribed selection was run to look for changes, for all who share it.",
)


class SubscriptionSpec(NamedTuple):
    """What subscribers must have in common to share a run."""

    operation: Operation
    variables: dict[str, Any]
    topic: Topic
    caller: Caller


class SharedSubscription:
    """Keeps only the latest evaluation, so a subscriber who does not read costs no backlog."""

    def __init__(self, engine: Engine, spec: SubscriptionSpec, usage: CpuUsage) -> None:
        self.subscribers = 0
        self.failure: list[Formatted] | None = None
        self._engine, self._spec = engine, spec
        self._throttle = Throttle(engine.fleet, usage)
        self._changes = Changes()
        self._evaluation: Evaluation | None = None
        self._responses: dict[Update, asyncio.Task[bytes | None]] = {}
        self._task = engine.fleet.tasks.supervise(self._follow, "subscription")

    async def events(self) -> AsyncGenerator[bytes, None]:
        version, delivered = 0, None
        while True:
            await self._changes.wait(version)
            version = self._changes.version
            delivered, response = await self._catch_up(delivered)
            if response is not None:
                yield response

    def close(self) -> None:
        self._task.cancel()
        self._throttle.close()

    async def _follow(self) -> None:
        while self.failure is None:
            await self._run()
            await self._throttle.wait()

    async def _run(self) -> None:
        _runs.inc()
        context = Context(self._engine.fleet, self._spec.caller, begin_request())
        previous = self._evaluation
        try:
            with self._throttle.measuring():
                self._evaluation = await evaluate(context, self._spec.topic, self._render, previous)
        except Exception as error:
            return self._fail(error, context)
        self._responses = {}
        if previous is None or previous.current is not self._evaluation.current:
            self._changes.notify()
        return None

    async def _catch_up(self, delivered: Delivered | None) -> tuple[Delivered | None, bytes | None]:
        response = None
        if self._evaluation and not self.failure:
            update = self._evaluation.update_from(delivered)
            delivered = update.delivered
            if update.event is not None:
                response = await asyncio.shield(self._response(update, self._evaluation.context))
        if self.failure:
            raise RequestError(self.failure)
        return delivered, response

    def _response(self, update: Update, context: Context) -> asyncio.Task[bytes | None]:
        """In a task of its own, so that one subscriber's leaving does not cancel it for all."""
        if update not in self._responses:
            encoding = self._encode(update.event, context)
            self._responses[update] = self._engine.fleet.tasks.start(encoding)
        return self._responses[update]

    async def _encode(self, event: object, context: Context) -> bytes | None:
        begin_request(context.request_id)
        try:
            with self._throttle.measuring():
                return encode_result(await self._execute(context, event), context)
        except Exception as error:
            self._fail(error, context)
            return None

    async def _render(self, context: Context, event: object) -> Rendered:
        return rendered_event(await self._execute(context, event))

    async def _execute(self, context: Context, event: object) -> ExecutionResult:
        running = self._engine.run(self._spec.operation, self._spec.variables, context, event)
        result = running if isinstance(running, ExecutionResult) else await running
        if result.data is None:
            raise RequestError(format_errors(result.errors or [], context.request_id))
        return result

    def _fail(self, error: Exception, context: Context) -> None:
        """Without data there is nothing to compare, so the subscription ends with the error."""
        if isinstance(error, RequestError):
            self.failure = error.errors
        else:
            wrapped = GraphQLError(str(error), original_error=error)
            self.failure = format_errors([wrapped], context.request_id)
        self._changes.notify()
