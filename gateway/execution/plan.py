"""An operation, worked out once: which fields to resolve, how, and what shape their values have."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from inspect import iscoroutinefunction
from operator import attrgetter
from types import NoneType
from typing import Any

from graphql import (
    DocumentNode,
    FieldNode,
    GraphQLError,
    GraphQLField,
    GraphQLInterfaceType,
    GraphQLLeafType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLOutputType,
    GraphQLUnionType,
    ListValueNode,
    ObjectValueNode,
    ValueNode,
    VariableNode,
)
from graphql.execution import Executor
from graphql.execution.collect_fields import CollectedFields, FieldDetailsList, collect_fields
from graphql.pyutils import Path

from gateway.execution.columns import Column, RangeCheck, unchanged_by
from schema.core.strawberry_internals import (
    attribute_read_by,
    has_custom_resolution,
    has_incremental_delivery,
    may_bypass_resolver,
    metadata_of,
)

MAX_PLANS = 256
# Inlined fields cannot pause. So many values for each row of the longest column take some 20 ms.
_WIDEST_INLINE = 48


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
    rows_seen: int = 0
    compiled: Callable[[Column], list[Any]] | None = None


@dataclass(slots=True)
class Abstract:
    required: bool
    type: GraphQLUnionType | GraphQLInterfaceType
    selections: dict[GraphQLObjectType, Selection]


Shape = Leaf | Many | Selection | Abstract


@dataclass(slots=True)
class Field:
    """Resolved by `read` (of one parent), else by `batch`, else by its ordinary resolver."""

    parent_type: GraphQLObjectType
    definition: GraphQLField
    details: FieldDetailsList
    nodes: list[FieldNode]
    path: Path
    shape: Shape
    read: Callable[[Any], Any] | None
    batch: Callable[..., Any] | None
    has_variables: bool
    # What `read` reads. None for `__typename`.
    attribute: str | None
    constant_arguments: dict[str, Any] | None = None
    is_inlined: bool = False

    @property
    def coordinate(self) -> str:
        return f"{self.parent_type}.{self.nodes[0].name.value}"


_plans: OrderedDict[object, tuple[object, Selection]] = OrderedDict()
_NEVER_KEPT = "private request"


def never_keep_plans(document: DocumentNode) -> None:
    """A plan refers to its document's whole text."""
    assert document.loc is not None
    document.loc.source.name = _NEVER_KEPT


def plan_for(executor: Executor[Any]) -> Selection:
    """The root selection. Only Boolean variables can change it, through @skip and @include."""
    variables = executor.variable_values.coerced
    switches = [item for item in variables.items() if type(item[1]) is bool]
    key = (executor.schema, id(executor.operation), *switches)
    if cached := _plans.get(key):
        _plans.move_to_end(key)
        return cached[1]
    plan = _Planner(executor).root()
    if (loc := executor.operation.loc) and loc.source.name == _NEVER_KEPT:
        return plan
    # Keeping the operation keeps its id from being given to another.
    _plans[key] = (executor.operation, plan)
    if len(_plans) > MAX_PLANS:
        _plans.popitem(last=False)
    return plan


class _Planner:
    def __init__(self, executor: Executor[Any]) -> None:
        self.executor = executor
        self.schema = executor.schema

    def root(self) -> Selection:
        executor, operation = self.executor, self.executor.operation
        if has_incremental_delivery(self.schema):
            raise Unsupported("incremental_delivery")
        if has_custom_resolution(self.schema):
            raise Unsupported("custom_resolution")
        root_type = self.schema.get_root_type(operation.operation)
        if root_type is None:
            raise Unsupported("invalid_operation")
        try:
            collected = collect_fields(
                self.schema, executor.fragments, executor.variable_values, root_type, operation
            )
            return self.selection(root_type, collected, None, required=False)
        except (GraphQLError, RecursionError) as error:
            raise Unsupported("invalid_operation") from error

    def selection(
        self,
        object_type: GraphQLObjectType,
        collected: CollectedFields,
        path: Path | None,
        *,
        required: bool,
    ) -> Selection:
        if iscoroutinefunction(object_type.is_type_of):
            raise Unsupported("async_type_check")
        grouped = collected.grouped_field_set
        fields = [
            self.field(object_type, details, Path(path, key, object_type.name))
            for key, details in grouped.items()
        ]
        return Selection(
            required, object_type, fields, tuple(grouped), _width(fields), _inline(fields)
        )

    def field(self, parent_type: GraphQLObjectType, details: FieldDetailsList, path: Path) -> Field:
        nodes = [detail.node for detail in details]
        name = nodes[0].name.value
        definition = self.schema.get_field(parent_type, name)
        if definition is None:
            raise Unsupported("invalid_operation")
        shape = self.shape(definition.type, details, path)
        attribute, batch = _shortcuts(definition)
        read: Callable[[Any], Any] | None = attrgetter(attribute) if attribute else None
        if name == "__typename":
            read = lambda _parent: parent_type.name  # noqa: E731
        has_variables = any(_has_variables(given.value) for given in nodes[0].arguments or ())
        return Field(
            parent_type,
            definition,
            details,
            nodes,
            path,
            shape,
            read,
            batch,
            has_variables,
            attribute,
        )

    def shape(self, output: GraphQLOutputType, details: FieldDetailsList, path: Path) -> Shape:
        required = isinstance(output, GraphQLNonNull)
        inner: Any = output.of_type if isinstance(output, GraphQLNonNull) else output

        def selection_on(object_type: GraphQLObjectType) -> Selection:
            collected = self.executor.collect_subfields(object_type, details)
            return self.selection(object_type, collected, path, required=required)

        if isinstance(inner, GraphQLList):
            return Many(required, self.shape(inner.of_type, details, path))
        if isinstance(inner, GraphQLObjectType):
            return selection_on(inner)
        if isinstance(inner, GraphQLUnionType | GraphQLInterfaceType):
            if iscoroutinefunction(inner.resolve_type):
                raise Unsupported("async_type_check")
            possible = self.schema.get_possible_types(inner)
            return Abstract(required, inner, {each: selection_on(each) for each in possible})
        kind, in_range = unchanged_by(inner)
        classes = frozenset([kind] if required else [kind, NoneType])
        return Leaf(required, inner, kind, classes, in_range)


def _shortcuts(field: GraphQLField) -> tuple[str | None, Callable[..., Any] | None]:
    """The attribute or the batch function that can stand in for the field's resolver."""
    if not may_bypass_resolver(field):
        return None, None
    if attribute := attribute_read_by(field):
        return attribute, None
    return None, metadata_of(field).get("batch")


def _width(fields: list[Field]) -> int | None:
    width = len(fields)
    for field in fields:
        shape = field.shape
        if isinstance(shape, Many | Abstract) or not (field.read or field.batch):
            return None
        if isinstance(shape, Selection):
            if shape.width is None:
                return None
            width += shape.width
    return width


def _inline(fields: list[Field]) -> int | None:
    """Marks the fields to inline, and counts the values below them."""
    count = below = 0
    for field in fields:
        width = _inline_width(field.shape) if field.read else None
        if width is not None and count + below + width < _WIDEST_INLINE:
            field.is_inlined = True
            count, below = count + 1, below + width
    return below if count else None


def _inline_width(shape: Shape) -> int | None:
    if isinstance(shape, Leaf):
        return 0 if shape.kind else None
    if not isinstance(shape, Selection) or shape.type.is_type_of or not shape.fields:
        return None
    return shape.width if all(field.is_inlined for field in shape.fields) else None


def _has_variables(value: ValueNode) -> bool:
    if isinstance(value, ListValueNode):
        return any(map(_has_variables, value.values))
    if isinstance(value, ObjectValueNode):
        return any(_has_variables(field.value) for field in value.fields)
    return isinstance(value, VariableNode)
