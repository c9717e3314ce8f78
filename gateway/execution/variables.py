"""Coerces an operation's variables, once for a query that is repeated with the same."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import msgspec
from graphql import (
    GraphQLSchema,
    OperationDefinitionNode,
    Undefined,
    get_variable_values,
    print_ast,
)
from graphql.execution import VariableValues

from gateway.bounded import BoundedCache

# Of variables, and of their documents, which they keep in memory.
_CACHED_CHARACTERS = 100_000
_LEAST_WEIGHT = 250

_encode = msgspec.json.Encoder().encode


class Coerced(NamedTuple):
    values: VariableValues
    # What may decide an @skip or @include.
    switches: tuple[object, ...]
    # As each field's join takes them. Filled as they are needed.
    arguments: dict[Hashable, dict[str, Any]]


_cache: BoundedCache[Hashable, Coerced] = BoundedCache(_CACHED_CHARACTERS)


class Variables:
    def __init__(
        self, schema: GraphQLSchema, operation: OperationDefinitionNode, *, may_be_kept: bool
    ) -> None:
        self._schema, self._nodes = schema, operation.variable_definitions or ()
        types = {node.variable.name.value: print_ast(node.type) for node in self._nodes}
        self._names = list(types)
        self._booleans = [name for name in types if types[name] in ("Boolean", "Boolean!")]
        self._representations = [name for name in types if types[name] == "[_Any!]!"]
        self._is_cached = may_be_kept and not self._representations
        self._weight = max(len(operation.loc.source.body) if operation.loc else 0, _LEAST_WEIGHT)

    def coerce(self, given: dict[str, Any]) -> Coerced | None:
        """None if any is wrong, which the stock executor then words."""
        if not self._is_cached:
            return self._coerce(given)
        try:
            key = self, _encode({name: given[name] for name in self._names if name in given})
        except RecursionError:
            return self._coerce(given)
        if (found := _cache.get(key)) is None and (found := self._coerce(given)):
            _cache.put(key, found, self._weight + len(key[1]))
        return found

    def _coerce(self, given: dict[str, Any]) -> Coerced | None:
        # These need no coercion, and graphql-core takes a third of a request to find so.
        kept = {
            name: given[name] for name in self._representations if _are_objects(given.get(name))
        }
        others = given | {name: [] for name in kept} if kept else given
        found = get_variable_values(self._schema, self._nodes, others, max_errors=1)
        if isinstance(found, list):
            return None
        found.coerced.update(kept)
        switches = tuple(found.coerced.get(name, Undefined) for name in self._booleans)
        return Coerced(found, switches, {})


def _are_objects(value: object) -> bool:
    return type(value) is list and set(map(type, value)) == {dict}
