"""Makes an operation's plan."""

from operator import attrgetter
from types import NoneType
from typing import Any

from graphql import (
    GraphQLError,
    GraphQLInterfaceType,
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

from gateway.execution.columns import unchanged_by
from gateway.execution.plan import Abstract, Field, Leaf, Many, Selection, Shape, Unsupported
from schema.core.strawberry_internals import (
    attribute_read_by,
    is_entity,
    metadata_of,
)

# Inlined fields cannot pause. So many values for each row of the longest column take some 20 ms.
_WIDEST_INLINE = 48


def plan_operation(executor: Executor[Any]) -> Selection:
    """The root selection. Raises Unsupported."""
    schema, operation = executor.schema, executor.operation
    root_type = schema.get_root_type(operation.operation)
    assert root_type is not None
    try:
        collected = collect_fields(
            schema, executor.fragments, executor.variable_values, root_type, operation
        )
        root = _Planner(executor).selection(root_type, collected, None, required=False)
    except (GraphQLError, RecursionError) as error:
        raise Unsupported("invalid_operation") from error
    _choose_stored_rows(root)
    return root


class _Planner:
    def __init__(self, executor: Executor[Any]) -> None:
        self.executor = executor
        self.schema = executor.schema

    def selection(
        self,
        object_type: GraphQLObjectType,
        collected: CollectedFields,
        path: Path | None,
        *,
        required: bool,
    ) -> Selection:
        grouped = collected.grouped_field_set
        fields = [
            self.field(object_type, details, Path(path, key, object_type.name))
            for key, details in grouped.items()
        ]
        joined = [each for each in fields if not each.read or _has_join(each.shape)]
        return Selection(
            required, object_type, fields, tuple(grouped), _width(fields), _inline(fields), joined
        )

    def field(self, parent_type: GraphQLObjectType, details: FieldDetailsList, path: Path) -> Field:
        nodes = [detail.node for detail in details]
        name = nodes[0].name.value
        definition = self.schema.get_field(parent_type, name)
        assert definition is not None
        shape = self.shape(definition.type, details, path)
        attribute = attribute_read_by(definition)
        read: Any = attribute and attrgetter(attribute)
        below = _selections(shape)
        field = Field(
            parent_type,
            definition,
            nodes,
            path,
            shape,
            read=(lambda _parent: parent_type.name) if name == "__typename" else read,
            attribute=attribute,
            batch=metadata_of(definition).get("batch"),
            has_variables=any(_has_variables(given.value) for given in nodes[0].arguments or ()),
            gives_entities=bool(below) and all(is_entity(s.type) and not s.joined for s in below),
        )
        if definition.subscribe:  # Its arguments made the stream, and its value is the event.
            field.batch, field.constant_arguments = lambda _context, events: events, {}
        return field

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
            possible = self.schema.get_possible_types(inner)
            type_name_of: Any = inner.resolve_type
            return Abstract(required, type_name_of, {t.name: selection_on(t) for t in possible})
        kind, in_range = unchanged_by(inner)
        classes = frozenset([kind] if required else [kind, NoneType])
        return Leaf(required, inner, kind, classes, in_range)


def _selections(shape: Shape) -> list[Selection]:
    if isinstance(shape, Many):
        return _selections(shape.item)
    if isinstance(shape, Abstract):
        return list(shape.selections.values())
    return [shape] if isinstance(shape, Selection) else []


def _has_join(shape: Shape) -> bool:
    return any(each.joined for each in _selections(shape))


def _choose_stored_rows(selection: Selection) -> None:
    """The outermost entities, except those with a page in them, whose own rows are the many."""
    if is_entity(selection.type) and not _has_page(selection):
        selection.store_key = object()
        selection.reads = _reads(selection.joined)
        return
    for field in selection.fields:
        for below in _selections(field.shape):
            _choose_stored_rows(below)


def _reads(joined: list[Field]) -> tuple[Any, ...] | None:
    reads: list[Any] = []
    for field in joined:
        declared = getattr(field.batch, "reads", None)
        if declared is None or field.has_variables or _has_join(field.shape):
            return None
        reads += declared
    return tuple(dict.fromkeys(reads))


def _has_page(selection: Selection) -> bool:
    return any(
        "first" in field.definition.args or any(map(_has_page, _selections(field.shape)))
        for field in selection.joined
    )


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
    if not isinstance(shape, Selection) or not shape.fields:
        return None
    return shape.width if all(field.is_inlined for field in shape.fields) else None


def _has_variables(value: ValueNode) -> bool:
    if isinstance(value, ListValueNode):
        return any(map(_has_variables, value.values))
    if isinstance(value, ObjectValueNode):
        return any(_has_variables(field.value) for field in value.fields)
    return isinstance(value, VariableNode)
