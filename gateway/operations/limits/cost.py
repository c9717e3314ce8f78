"""Estimates the work of an operation, in values returned, from page sizes and cost weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentSpreadNode,
    GraphQLField,
    GraphQLNamedType,
    GraphQLSchema,
    InlineFragmentNode,
    IntValueNode,
    ListValueNode,
    OperationDefinitionNode,
    SelectionSetNode,
    ValueNode,
    VariableNode,
    get_named_type,
    get_nullable_type,
    is_list_type,
)

from gateway.bounded import BoundedCache
from gateway.operations.limits.shape import fragments_of, over_limit
from gateway.operations.limits.variables import check_variables, counted_variables
from gateway.settings.limits import Limits
from resolvers.queries.paging import DEFAULT_PAGE, LARGEST_PAGE
from schema.core.cost import weight_of

# For a list that declares no length.
_DEFAULT_LIST_LENGTH = 5
# For a page that declares no search weight: every page scans a whole fleet.
_DEFAULT_PAGE_SEARCH = 5_000
# For each parent of a page.
_PAGE_OVERHEAD = 20
# Introspection's fields are graphql-core's, and carry no metadata of ours.
_INTROSPECTION_LENGTHS = {
    "__Directive.args": 1,
    "__Field.args": 1,
    "__Schema.types": 200,
    "__Type.inputFields": 1,
    "__Type.interfaces": 1,
    "__Type.possibleTypes": 1,
}


class _Position(NamedTuple):
    # How many objects the selection applies to.
    objects: int = 1
    # How many rows the enclosing connections hold between them.
    rows: int = 0
    # The entity types on the path from the root.
    ancestors: frozenset[str] = frozenset()
    # Whether one object can appear here many times: after a cycle, or a link such as `cluster`.
    repeating: bool = False


class Cost:
    """The cost of one validated operation, estimated once for each set of sizes in variables."""

    def __init__(
        self,
        schema: GraphQLSchema,
        document: DocumentNode,
        operation: OperationDefinitionNode,
        limits: Limits,
    ) -> None:
        self._schema = schema
        self._operation = operation
        self._fragments = fragments_of(document)
        self._limits = limits
        self._defaults = {
            node.variable.name.value: node.default_value
            for node in operation.variable_definitions or ()
        }
        self._permitted: BoundedCache[tuple[int | None, ...], bool] = BoundedCache(16)
        self._size_variables: list[str] = []
        self._counted_variables = counted_variables(operation)
        self._variables: Mapping[str, Any] = {}
        self._representations = 0

    def check(self, variables: Mapping[str, Any]) -> None:
        check_variables(self._counted_variables, variables, self._limits.variable_values)
        if self._permitted.get(self._sizes(variables)):
            return
        if (cost := self.estimate(variables)) > self._limits.cost:
            raise over_limit(
                f"The operation would cost about {cost:,}, more than {{}}",
                self._limits.cost,
                "cost",
                "Lower `first`, or select fewer searches and fewer lists within lists.",
            )
        self._permitted.put(self._sizes(variables), True)

    def estimate(self, variables: Mapping[str, Any]) -> int:
        root = self._schema.get_root_type(self._operation.operation)
        assert root is not None
        self._variables, self._representations = variables, 0
        try:
            return self._selections(self._operation.selection_set, root, _Position())
        finally:
            self._variables = {}

    def _sizes(self, variables: Mapping[str, Any]) -> tuple[int | None, ...]:
        return tuple(
            _size(variables[name]) if name in variables else None for name in self._size_variables
        )

    def _selections(self, nodes: SelectionSetNode, parent: GraphQLNamedType, at: _Position) -> int:
        total = 0
        for node in nodes.selections:
            if isinstance(node, FieldNode):
                total += self._field(node, parent, at)
            elif isinstance(node, FragmentSpreadNode | InlineFragmentNode):
                fragment: Any = node
                if isinstance(node, FragmentSpreadNode):
                    fragment = self._fragments[node.name.value]
                condition = fragment.type_condition
                narrowed = self._schema.type_map[condition.name.value] if condition else parent
                total += self._selections(fragment.selection_set, narrowed, at)
        return total

    def _field(self, node: FieldNode, parent: Any, at: _Position) -> int:
        field = self._schema.get_field(parent, node.name.value)
        if field is None:
            return at.objects
        if node.selection_set is None:
            weight = weight_of(field)
            return at.objects * (weight.list_length or 1) + weight.search
        result = get_named_type(field.type)
        own = at.objects * (_PAGE_OVERHEAD if "first" in field.args else 1) + _search_cost(field)
        below = self._descend(node, field, parent, at)
        return own + self._selections(node.selection_set, result, below)

    def _descend(
        self, node: FieldNode, field: GraphQLField, parent: Any, at: _Position
    ) -> _Position:
        if "representations" in field.args:
            return _Position(self._entities(node), repeating=True)
        if "first" in field.args:
            return at._replace(rows=self._rows(node, field, at))
        result: Any = get_named_type(field.type)
        is_list = is_list_type(get_nullable_type(field.type))
        if is_list:
            is_page = node.name.value in ("items", "edges") and parent.name.endswith("Connection")
            length = _list_length(field, f"{parent.name}.{node.name.value}")
            at = at._replace(objects=at.rows if is_page else at.objects * length)
        if "id" not in getattr(result, "fields", ()):
            return at
        is_link = not is_list and at.objects > 1 and not parent.name.endswith("Edge")
        repeating = at.repeating or is_link or result.name in at.ancestors
        return at._replace(ancestors=at.ancestors | {result.name}, repeating=repeating)

    def _rows(self, node: FieldNode, field: GraphQLField, at: _Position) -> int:
        first = self._argument_size(node, "first")
        # Beyond the largest page the field fails, with a clearer error than ours.
        page = DEFAULT_PAGE if first is None else first if first <= LARGEST_PAGE else 0
        connection: Any = get_named_type(field.type)
        item = get_named_type(connection.fields["items"].type)
        if at.repeating or item.name in at.ancestors:
            return at.objects * page
        # The nodes of all pools, or of all groups, are together about one fleet.
        return min(at.objects * page, LARGEST_PAGE)

    def _entities(self, node: FieldNode) -> int:
        count = self._argument_size(node, "representations") or 0
        self._representations += count
        if self._representations > self._limits.entities:
            raise over_limit(
                "_entities was given more than {} representations",
                self._limits.entities,
                "entities",
            )
        return count

    def _argument_size(self, node: FieldNode, name: str) -> int | None:
        given = (argument.value for argument in node.arguments or () if argument.name.value == name)
        value: ValueNode | None = next(given, None)
        if isinstance(value, VariableNode):
            variable = value.name.value
            if variable not in self._size_variables:
                self._size_variables.append(variable)
            if variable in self._variables:
                return _size(self._variables[variable])
            value = self._defaults[variable]
        if isinstance(value, IntValueNode):
            return max(0, int(value.value))
        if isinstance(value, ListValueNode):
            return len(value.values)
        return None if value is None else 1


def _search_cost(field: GraphQLField) -> int:
    return weight_of(field).search or (_DEFAULT_PAGE_SEARCH if "first" in field.args else 0)


def _list_length(field: GraphQLField, coordinate: str) -> int:
    declared = weight_of(field).list_length
    return declared or _INTROSPECTION_LENGTHS.get(coordinate, _DEFAULT_LIST_LENGTH)


def _size(value: object) -> int:
    """The size that a raw variable asks for. An invalid one fails later, when it is coerced."""
    if isinstance(value, list):
        return len(value)
    # JSON's 5000.0 is a valid Int.
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 1
