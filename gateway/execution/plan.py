"""An operation, worked out once: which fields to resolve, how, and what shape their values have."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphql import FieldNode, GraphQLField, GraphQLLeafType, GraphQLObjectType
from graphql.pyutils import Path

from gateway.execution.columns import Column, RangeCheck


class Unsupported(Exception):
    """The operation is for the stock executor. The message labels a metric."""


@dataclass(slots=True)
class Leaf:
    required: bool
    type: GraphQLLeafType
    # The class of the values that are sent as they are, if there is one.
    kind: Any
    classes: frozenset[object]
    in_range: RangeCheck | None

    def accepts(self, column: Column) -> bool:
        """Whether graphql-core would send every value of the column as it is."""
        return self.classes.issuperset(map(type, column)) and (
            self.in_range is None or self.in_range(column)
        )


@dataclass(slots=True)
class Many:
    required: bool
    item: Shape


@dataclass(slots=True, eq=False)
class Selection:
    required: bool
    type: GraphQLObjectType
    fields: list[Field]
    keys: tuple[str, ...]
    # The most values that one row can hold; None if it has lists, or resolvers that see each row.
    width: int | None
    # The most values that lie below a row's inlined fields; None if it has no such field.
    inlined_below: int | None
    # The fields that the record alone does not determine, since they have a join in them.
    joined: list[Field]
    # What its rows are stored under. None if they are not stored.
    store_key: object = None
    # All that its joins read, if they say so.
    reads: tuple[Any, ...] | None = None
    rows_seen: int = 0
    compiled: Callable[[Column], list[Any]] | None = None


@dataclass(slots=True)
class Abstract:
    required: bool
    # It goes by the value's class alone.
    type_name_of: Callable[[object], str]
    selections: dict[str, Selection]


Shape = Leaf | Many | Selection | Abstract


@dataclass(slots=True, eq=False)
class Field:
    """Resolved by `read` (of one parent), else by `batch`, else by its ordinary resolver."""

    parent_type: GraphQLObjectType
    definition: GraphQLField
    nodes: list[FieldNode]
    path: Path
    shape: Shape
    read: Callable[[Any], Any] | None
    # What `read` reads. None for `__typename`.
    attribute: str | None
    batch: Callable[..., Any] | None
    has_variables: bool
    # It gives entities, of which only attributes are selected.
    gives_entities: bool
    constant_arguments: dict[str, Any] | None = None
    is_inlined: bool = False

    @property
    def coordinate(self) -> str:
        return f"{self.parent_type}.{self.nodes[0].name.value}"
