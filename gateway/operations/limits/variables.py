"""Bounds variables, which are coerced in one stretch on the event loop."""

from collections.abc import Mapping
from typing import Any

from graphql import NamedTypeNode, OperationDefinitionNode

from gateway.operations.limits.shape import over_limit


def counted_variables(operation: OperationDefinitionNode) -> list[str]:
    """All but the representations of entities, which have a limit of their own."""
    return [
        node.variable.name.value
        for node in operation.variable_definitions or ()
        if _type_name(node.type) != "_Any"
    ]


def check_variables(names: list[str], variables: Mapping[str, Any], limit: int) -> None:
    values = list(map(variables.get, names))
    # The list grows as it is read, and so comes to hold the values at every depth.
    for value in values:
        if isinstance(value, list | dict):
            if len(values) + len(value) > limit:
                raise over_limit("The variables hold more than {} values", limit, "variable_values")
            values += value.values() if isinstance(value, dict) else value


def _type_name(node: Any) -> str:
    return node.name.value if isinstance(node, NamedTypeNode) else _type_name(node.type)
