"""Declares subscription fields, whose streams any GraphQL server can iterate over."""

import dataclasses
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import closing
from functools import partial
from inspect import isawaitable
from typing import Any

import strawberry
from graphql import DocumentNode, ExecutionResult, GraphQLResolveInfo
from graphql.execution import Executor, VariableValues

from resolvers.runtime.context import Context
from resolvers.subscriptions.diff import Topic, evaluate
from resolvers.subscriptions.fingerprints import Rendered
from resolvers.subscriptions.throttle import CpuUsage, Throttle
from schema.core.cost import DEFAULT_WEIGHT, CostWeight
from schema.core.fields import Argument, field, set_signature
from schema.core.strawberry_internals import graphql_info


class Watch:
    """One subscriber's events. A server may take `topic` instead, to share the work among many."""

    def __init__(self, topic: Topic, info: strawberry.Info) -> None:
        self.topic = topic
        self._info = info

    async def __aiter__(self) -> AsyncGenerator[object, None]:
        given: Context = self._info.context
        render = partial(_render, graphql_info(self._info))
        baseline = delivered = None
        with closing(Throttle(given.fleet, CpuUsage())) as throttle:
            while True:
                context = Context(given.fleet, given.caller, given.request_id)
                with throttle.measuring():
                    evaluation = await evaluate(context, self.topic, render, baseline)
                baseline = evaluation.baseline
                update = evaluation.update_from(delivered)
                delivered = update.delivered
                if update.event is not None:
                    _overwrite(given, context)
                    yield update.event
                await throttle.wait()


def watch(
    read: Callable[..., Awaitable[object]],
    description: str,
    weight: CostWeight = DEFAULT_WEIGHT,
    /,
    **given: Argument,
) -> Any:
    """A field of Subscription, about what `read(context, **arguments)` gives."""

    def subscribe(root: Any, info: strawberry.Info, **arguments: Any) -> Watch:
        return Watch(partial(read, **arguments), info)

    set_signature(subscribe, given)
    return field(description, weight, resolver=subscribe, is_subscription=True)


def rendered_event(result: ExecutionResult) -> Rendered:
    """The one root field of a result, which must have data."""
    assert result.data is not None
    (event,) = result.data.values()
    return Rendered(event, [tuple(error.path or ())[1:] for error in result.errors or ()])


async def _render(info: GraphQLResolveInfo[Any], context: Context, event: object) -> Rendered:
    # Strawberry passes on only the coerced variables, which must not be coerced again.
    operation = dataclasses.replace(info.operation, variable_definitions=())
    document = DocumentNode(definitions=(operation, *info.fragments.values()))
    executor = Executor.build(info.schema, document, event, context)
    assert isinstance(executor, Executor)
    executor.variable_values = VariableValues({}, info.variable_values)  # type: ignore[arg-type]
    running: Any = executor.execute_operation(False)
    result: ExecutionResult = await running if isawaitable(running) else running
    if result.data is None and result.errors:
        raise result.errors[-1]
    return rendered_event(result)


def _overwrite(context: Context, fresh: Context) -> None:
    """In place, since graphql-core gives every event the context of the first."""
    for name in Context.__slots__:
        setattr(context, name, getattr(fresh, name))
