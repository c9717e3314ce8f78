"""The open subscriptions. Those with the same document, variables and scope share their runs."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Hashable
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
from gateway.operations.subscriptions.memory import SubscriptionMemory
from gateway.operations.subscriptions.shared import SharedSubscription, SubscriptionSpec
from resolvers.core.caller import Caller, Grant, Role
from resolvers.subscriptions.throttle import CpuUsage
from schema.core.subscriptions import Watch

# Bytes that are kept: for each character of a document, parsed and planned; for each byte of
# variables, decoded and coerced; and for each record, its id's pointer and its fingerprint.
_CHARACTER_BYTES, _VARIABLE_BYTES, _ROW_BYTES = 200, 20, 16


class Subscriptions:
    def __init__(self, engine: Engine, open_by: Callable[[str], int]) -> None:
        self._engine, self._open_by = engine, open_by
        self._shared: dict[Hashable, SharedSubscription] = {}
        self._cpu_usage = CpuUsage()
        self._memory = SubscriptionMemory(engine.limits)

    async def events(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncGenerator[bytes, None]:
        """Makes an event only when the last has been taken, so a slow client builds no backlog."""
        document_bytes = _CHARACTER_BYTES * len(operation.text)
        variable_bytes = _VARIABLE_BYTES * len(msgspec.json.encode(variables))
        with (
            self._memory.holding(by, id(operation.document), document_bytes),
            self._memory.holding(by, object(), variable_bytes),
        ):
            async with aclosing(await self._start(operation, variables, by)) as events:
                async for event in events:
                    yield event
                    del event  # Or it would be kept until the next.

    async def _start(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncGenerator[bytes, None]:
        stream = await self._stream(operation, variables, by)
        if not isinstance(stream, Watch):
            return self._unshared_events(stream, operation, variables, by)
        spec = SubscriptionSpec(operation, variables, stream.topic, _viewer(by.caller))
        return self._shared_events(spec, by)

    async def _stream(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncIterable[object]:
        schema, context = self._engine.graphql_schema, self._engine.context(operation, by)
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

    async def _shared_events(
        self, spec: SubscriptionSpec, by: Requester
    ) -> AsyncGenerator[bytes, None]:
        key, account = _key(spec), by.account_for(spec.operation.kind)
        shared = self._shared.get(key)
        if shared is None or shared.failure:
            shared = SharedSubscription(self._engine, spec, self._cpu_usage, self._open_by)
            self._shared[key] = shared
        shared.subscribers[account] += 1
        try:
            with self._memory.holding(by, shared, _ROW_BYTES * await shared.row_count()):
                async with aclosing(shared.events()) as events:
                    async for event in events:
                        yield event
                        del event
        finally:
            shared.subscribers[account] -= 1
            if not shared.subscribers[account]:
                del shared.subscribers[account]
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
                context = self._engine.context(operation, by)
                running = self._engine.bind(operation, variables)(context, event)
                result = running if isinstance(running, ExecutionResult) else await running
                yield await self._engine.encode(operation, result, context)


def _viewer(caller: Caller) -> Caller:
    """A viewer with the caller's scope. Neither a name nor a role changes what is read."""
    grants = []
    for namespaces in dict.fromkeys(grant.namespaces for grant in caller.grants):
        scopes = [grant.scopes for grant in caller.grants if grant.namespaces == namespaces]
        union = None if None in scopes else frozenset().union(*filter(None, scopes))
        grants.append(Grant(Role.VIEWER, union, namespaces))
    return Caller("subscribers", tuple(grants))


def _key(spec: SubscriptionSpec) -> Hashable:
    variables = msgspec.json.encode(spec.variables, order="sorted")
    # By its text, since a document can drop out of the cache and be parsed again.
    return spec.operation.text, spec.operation.name, variables, spec.caller.grants
