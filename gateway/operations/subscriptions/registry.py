"""Finds the feed for a subscription: all who share document, variables and scope get the same."""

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
from gateway.operations.subscriptions.shared import SharedSubscription, Subject
from resolvers.core.caller import Caller, Grant, Role
from resolvers.subscriptions.throttle import CpuUsage
from schema.core.subscriptions import Watch


class Subscriptions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._feeds: dict[Hashable, SharedSubscription] = {}
        self._workload = CpuUsage()

    async def events(
        self, operation: Operation, variables: dict[str, Any], by: Requester
    ) -> AsyncGenerator[bytes, None]:
        """Makes an event only when the last has been taken, so a slow client builds no backlog."""
        stream = await self._stream(operation, variables, by)
        if isinstance(stream, Watch):
            events = self._shared(Subject(operation, variables, stream.topic, _viewer(by.caller)))
        else:
            events = self._unshared(stream, operation, variables, by)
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

    async def _shared(self, subject: Subject) -> AsyncGenerator[bytes, None]:
        key = _key(subject)
        feed = self._feeds.get(key)
        if feed is None or feed.failure:
            feed = self._feeds[key] = SharedSubscription(self._engine, subject, self._workload)
        feed.subscribers += 1
        try:
            async with aclosing(feed.events()) as events:
                async for event in events:
                    yield event
        finally:
            feed.subscribers -= 1
            if not feed.subscribers:
                feed.close()
                if self._feeds.get(key) is feed:
                    del self._feeds[key]

    async def _unshared(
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
    """Sees what the caller sees. Neither a name nor a role changes what is read."""
    scopes = [grant.scopes for grant in caller.grants]
    union = None if None in scopes else frozenset().union(*filter(None, scopes))
    return Caller("subscribers", (Grant(Role.VIEWER, union),))


def _key(subject: Subject) -> Hashable:
    operation, location = subject.operation, subject.operation.document.loc
    # By its text, since a document can drop out of the cache and be parsed again.
    text = location.source.body if location else id(operation.document)
    variables = msgspec.json.encode(subject.variables, order="sorted")
    return text, operation.name, variables, subject.caller.grants
