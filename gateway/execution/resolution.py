"""Finds a field's raw values for a column of parents. A failure is an exception in its slot."""

from collections.abc import Callable, Hashable
from inspect import isawaitable
from typing import Any, Protocol

from graphql import get_argument_values
from graphql.execution import Executor

from gateway.execution.columns import Column, attempt_each, read_each
from gateway.execution.plan import Field
from gateway.execution.variables import Coerced
from resolvers.core.time_slice import TimeSlice
from schema.core.strawberry_internals import python_arguments


class Context(Protocol):
    """What the executor itself needs of the context that joins are given."""

    time_slice: TimeSlice

    @property
    def scope(self) -> Hashable:
        """Equal for callers who may see the same."""

    async def read_inputs(self, reads: Any, parents: Column) -> dict[Hashable, object] | None:
        """What these joins' `reads` give for these parents. None if any fails."""


class Inputs:
    """What one execution is given."""

    __slots__ = ("_build", "_executor", "context", "root", "variables")

    def __init__(
        self,
        context: Context,
        variables: Coerced,
        root: object,
        build: Callable[[], Executor[Any]],
    ) -> None:
        self.context, self.variables, self.root = context, variables, root
        self._build = build
        self._executor: Executor[Any] | None = None

    @property
    def executor(self) -> Executor[Any]:
        """graphql-core's, which only planning and ordinary resolvers need."""
        self._executor = self._executor or self._build()
        return self._executor


async def resolve(inputs: Inputs, field: Field, parents: Column) -> Column:
    if field.read:
        return read_each(field.read, parents)
    try:
        if field.batch is None:
            return await _resolve_each(inputs, field, parents)
        arguments = field.constant_arguments
        if arguments is None:
            arguments = _batch_arguments(inputs, field)
        found = field.batch(inputs.context, parents, **arguments)
        values: Column = await found if hasattr(found, "__await__") else found
        if len(values) != len(parents):
            raise ValueError(
                f"{field.coordinate} gave {len(values)} results for {len(parents)} parents."
            )
    except Exception as error:
        return [error] * len(parents)
    return values


async def _resolve_each(inputs: Inputs, field: Field, parents: Column) -> Column:
    """For introspection, and for mutations and their payloads, which have one parent."""
    executor, definition = inputs.executor, field.definition
    resolver = definition.resolve or executor.field_resolver
    info = executor.build_resolve_info(definition, field.nodes, field.parent_type, field.path)
    arguments = get_argument_values(definition, field.nodes[0], inputs.variables.values)
    values = attempt_each(lambda parent: resolver(parent, info, **arguments), parents)
    return [await values[0]] if len(values) == 1 and isawaitable(values[0]) else values


def _batch_arguments(inputs: Inputs, field: Field) -> dict[str, Any]:
    # Not the field itself, which would keep its plan in memory.
    key, known = (field.parent_type, id(field.nodes[0])), inputs.variables.arguments
    if key not in known:
        coerced = get_argument_values(field.definition, field.nodes[0], inputs.variables.values)
        known[key] = python_arguments(field.definition.args, coerced)
        if not field.has_variables:
            field.constant_arguments = known[key]
    return known[key]
