"""Finds a field's raw values for a column of parents. A failure is an exception in its slot."""

import asyncio
from collections.abc import AsyncIterable, Awaitable
from functools import lru_cache
from typing import Any

from graphql import GraphQLResolveInfo, get_argument_values
from graphql.execution import Executor

from gateway.execution.columns import Column, attempt_each, read_each
from gateway.execution.plan import Field
from schema.core.strawberry_internals import python_arguments


async def resolve(executor: Executor[Any], field: Field, parents: Column) -> Column:
    if field.read:
        return read_each(field.read, parents)
    try:
        if field.batch is None:
            return _resolve_each(executor, field, parents)
        arguments = field.constant_arguments
        if arguments is None:
            arguments = _batch_arguments(executor, field)
        found = field.batch(executor.context_value, parents, **arguments)
        values: Column = await found if hasattr(found, "__await__") else found
        if len(values) != len(parents):
            raise ValueError(
                f"{field.coordinate} gave {len(values)} results for {len(parents)} parents."
            )
    except Exception as error:
        return [error] * len(parents)
    return values


def info_for(executor: Executor[Any], field: Field) -> GraphQLResolveInfo[Any]:
    """One for all parents, so its path has no list indexes."""
    return executor.build_resolve_info(field.definition, field.nodes, field.parent_type, field.path)


@lru_cache(maxsize=1024)
def is_pending(kind: type) -> bool:
    return issubclass(kind, Awaitable | AsyncIterable)


async def await_pending(values: Column) -> Column:
    """Waits for all at once, so that the loaders of ordinary resolvers can batch."""
    kinds = set(filter(is_pending, set(map(type, values))))
    pending = {id(value): value for value in values if type(value) in kinds}
    jobs = list(map(_outcome, pending.values()))
    outcomes = [await jobs[0]] if len(jobs) == 1 else await asyncio.gather(*jobs)
    by_id = dict(zip(pending, outcomes, strict=True))
    return [by_id.get(id(value), value) for value in values]


async def _outcome(value: Any) -> Any:
    try:
        if isinstance(value, Awaitable):
            value = await value
        return [item async for item in value] if isinstance(value, AsyncIterable) else value
    except Exception as error:
        return error


def _resolve_each(executor: Executor[Any], field: Field, parents: Column) -> Column:
    resolver = field.definition.resolve or executor.field_resolver
    info, arguments = info_for(executor, field), _coerced_arguments(executor, field)
    return attempt_each(lambda parent: resolver(parent, info, **arguments), parents)


def _coerced_arguments(executor: Executor[Any], field: Field) -> dict[str, Any]:
    return get_argument_values(field.definition, field.nodes[0], executor.variable_values)


def _batch_arguments(executor: Executor[Any], field: Field) -> dict[str, Any]:
    arguments = python_arguments(
        executor.schema, field.definition, _coerced_arguments(executor, field)
    )
    if not field.has_variables:
        field.constant_arguments = arguments
    return arguments
