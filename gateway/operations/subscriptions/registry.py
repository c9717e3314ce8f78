"""The open subscriptions. Those with the same document, variables and scope share their runs."""

from collections.abc import AsyncGenerator, AsyncIterable, Hashable
from contextlib import aclosing
from inspect import isawaitable
from typing import Any

import msgspec
from graphql import ExecutionResult
from graphql.execution import Executor, create_source_event_stream

from gateway.operations.documents import Operation
from gateway.operations.engine import Engine
from gateway.operations.errors import RequestError, format_errors
from gateway.operations.inputs import format_request_errors
from gateway.operations.request import Requester
from gateway.operations.responses import encode_result
from gateway.operations.subscriptions.shared import SharedSubscription, SubscriptionSpec
from resolvers.core.caller import Caller, Grant, Role
from resolvers.subscriptions.throttle import CpuUsage
from schema.core.subscriptions import Watch


class Subscriptions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shared: dict[Hashable, SharedSubscription] = {}
        self._cpu_usage = CpuUsage()

    async def events(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncGenerator[bytes, None]:
        """Makes an event only when the last has been taken, so a slow client builds no backlog."""
        stream = await self._stream(operation, variables, by)
        if isinstance(stream, Watch):
            events = self._shared_events(
                SubscriptionSpec(operation, variables, stream.topic, _viewer(by.caller))
            )
        else:
            events = self._unshared_events(stream, operation, variables, by)
        async with aclosing(events):
            async for event in events:
                yield event

    async def _stream(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncIterable[object]:
        schema, context = self._engine.graphql_schema, self._engine.context(by)
        executor = Executor.build(
            schema, operation.document, None, context, variables, operation.name
        )
        if isinstance(executor, list):
            raise RequestError(format_request_errors(executor, operation.document))
        started: Any = create_source_event_stream(executor)
        stream: AsyncIterable[object] = await started if isawaitable(started) else started
        if isinstance(stream, ExecutionResult):
            raise RequestError(format_errors(stream.errors or [], by.request_id))
        return stream

    async def _shared_events(self, spec: SubscriptionSpec) -> AsyncGenerator[bytes, None]:
        key = _key(spec)
        shared = self._shared.get(key)
        if shared is None or shared.failure:
            shared = self._shared[key] = SharedSubscription(self._engine, spec, self._cpu_usage)
        shared.subscribers += 1
        try:
            async with aclosing(shared.events()) as events:
                async for event in events:
                    yield event
        finally:
            shared.subscribers -= 1
            if not shared.subscribers:
                shared.close()
                if self._shared.get(key) is shared:
                    del self._shared[key]

    async def _unshared_events(
        self, stream: Any, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncGenerator[bytes, None]:
        """For the ordinary generators of a schema that was given to `create_app`."""
        async with aclosing(stream):
            async for event in stream:
                context = self._engine.context(by)
                running = self._engine.run(operation, variables, context, event)
                result = running if isinstance(running, ExecutionResult) else await running
                yield encode_result(result, context)


def _viewer(caller: Caller) -> Caller:
    """A viewer with the caller's scope. Neither a name nor a role changes what is read."""
    scopes = [grant.scopes for grant in caller.grants]
    union = None if None in scopes else frozenset().union(*filter(None, scopes))
    return Caller("subscribers", (Grant(Role.VIEWER, union),))


def _key(spec: SubscriptionSpec) -> Hashable:
    operation, location = spec.operation, spec.operation.document.loc
    # By its text, since a document can drop out of the cache and be parsed again.
    text = location.source.body if location else id(operation.document)
    variables = msgspec.json.encode(spec.variables, order="sorted")
    return text, operation.name, variables, spec.caller.grants
