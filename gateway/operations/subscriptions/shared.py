"""One selection, run once for all of its subscribers."""

import asyncio
import collections
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from graphql import ExecutionResult, GraphQLError
from prometheus_client import Counter

from gateway.operations.documents import Operation
from gateway.operations.engine import Engine
from gateway.operations.errors import Formatted, RequestError, format_errors
from gateway.telemetry.logs import begin_request
from resolvers.core.caller import Caller
from resolvers.core.changes import Changes
from resolvers.runtime.context import Context
from resolvers.subscriptions.diff import Baseline, Delivered, Evaluation, Topic, Update, evaluate
from resolvers.subscriptions.fingerprints import Rendered
from resolvers.subscriptions.throttle import CpuUsage, Throttle
from schema.core.subscriptions import rendered_event

# A run holds a snapshot and its encoded events. Subscribers who keep up need them for a moment.
KEEP_SECONDS = 1.0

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

    def __init__(
        self, engine: Engine, spec: SubscriptionSpec, usage: CpuUsage, open_by: Callable[[str], int]
    ) -> None:
        """`open_by` tells how many subscriptions an account has open."""
        # By account.
        self.subscribers: collections.Counter[str] = collections.Counter()
        self.failure: list[Formatted] | None = None
        self._engine, self._spec, self._open_by = engine, spec, open_by
        self._bound = engine.bind(spec.operation, spec.variables)
        self._throttle = Throttle(engine.fleet, usage)
        self._changes = Changes()
        self._baseline: Baseline | None = None
        self._evaluation: Evaluation | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._running = asyncio.Lock()
        self._responses: dict[Update, asyncio.Task[bytes]] = {}
        self._task = engine.fleet.tasks.supervise(self._follow, "subscription")

    async def events(self) -> AsyncGenerator[bytes, None]:
        version, delivered = 0, None
        while True:
            await self._changes.wait(version)
            version = self._changes.version
            delivered, response = await self._catch_up(delivered)
            if response is not None:
                yield response
                del response  # Or it would be kept until the next.

    async def row_count(self) -> int:
        """Waits for the first run."""
        await self._changes.wait(0)
        return len(self._baseline.current.rows.ids) if self._baseline else 0

    def close(self) -> None:
        self._task.cancel()
        self._throttle.close()
        self._keep(None)

    async def _follow(self) -> None:
        while self.failure is None:
            async with self._running:
                await self._run()
            await self._throttle.wait()

    async def _run(self) -> None:
        _runs.inc()
        # So that no subscriber waits behind another's many subscriptions.
        account = min(self.subscribers, key=self._open_by)
        context = Context(self._engine.fleet, self._spec.caller, begin_request(), account)
        previous = self._baseline
        try:
            with self._throttle.measuring():
                evaluation = await evaluate(context, self._spec.topic, self._render, previous)
        except Exception as error:
            # Without data there is nothing to compare, so it ends for all.
            self.failure = _formatted(error, context)
            return self._changes.notify()
        context.time_slice.finish()
        self._baseline = evaluation.baseline
        self._keep(evaluation)
        if self._baseline is not previous:
            self._throttle.charge_sending(self.subscribers.total())
            self._changes.notify()
        return None

    def _keep(self, evaluation: Evaluation | None) -> None:
        self._evaluation, self._responses = evaluation, {}
        if self._expiry:
            self._expiry.cancel()
        if evaluation:
            self._expiry = asyncio.get_running_loop().call_later(KEEP_SECONDS, self._keep, None)

    async def _latest(self) -> Evaluation | None:
        """None after a failure. It runs again for a subscriber who comes too late for the last."""
        if self._evaluation is None:
            async with self._running:
                if self._evaluation is None and not self.failure:
                    await self._run()
        return None if self.failure else self._evaluation

    async def _catch_up(self, delivered: Delivered | None) -> tuple[Delivered | None, bytes | None]:
        response = None
        if evaluation := await self._latest():
            update = evaluation.update_from(delivered)
            delivered = update.delivered
            if update.event is not None:
                response = await asyncio.shield(self._response(update, evaluation.context))
        if self.failure:
            raise RequestError(self.failure)
        return delivered, response

    def _response(self, update: Update, context: Context) -> asyncio.Task[bytes]:
        """In a task of its own, so that one subscriber's leaving does not cancel it for all."""
        if update not in self._responses:
            encoding = self._encode(update.event, context)
            self._responses[update] = self._engine.fleet.tasks.start(encoding)
        return self._responses[update]

    async def _encode(self, event: object, context: Context) -> bytes:
        """A failure ends only the subscribers who are due this event."""
        begin_request(context.request_id)
        try:
            with self._throttle.measuring():
                result = await self._execute(context, event)
                response = await self._engine.encode(self._spec.operation, result, context)
            _refuse_without_data(result, context)
            return response
        except Exception as error:
            raise RequestError(_formatted(error, context)) from None

    async def _render(self, context: Context, event: object) -> Rendered:
        return rendered_event(await self._execute(context, event))

    async def _execute(self, context: Context, event: object) -> ExecutionResult:
        running = self._bound(context, event)
        result = running if isinstance(running, ExecutionResult) else await running
        _refuse_without_data(result, context)
        return result


def _formatted(error: Exception, context: Context) -> list[Formatted]:
    if isinstance(error, RequestError):
        return error.errors
    return format_errors([GraphQLError(str(error), original_error=error)], context.request_id)


def _refuse_without_data(result: ExecutionResult, context: Context) -> None:
    if result.data is None:
        raise RequestError(format_errors(result.errors or [], context.request_id))
