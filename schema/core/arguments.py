"""A mutation's arguments in their GraphQL form, for the audit log and for idempotency."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from graphql import GraphQLArgument, GraphQLInputField, get_named_type, is_input_object_type

from schema.core.strawberry_internals import python_name_and_default

_Declared = Mapping[str, GraphQLArgument | GraphQLInputField]


def serialize_arguments(declared: _Declared, given: Mapping[str, Any]) -> dict[str, Any]:
    """Nulls and defaults are left out, so that a release which adds a field gives the same."""
    found = {}
    for name, field in declared.items():
        python_name, default = python_name_and_default(field)
        value = given.get(python_name)
        if value is not None and value != default:
            found[name] = _serialize(get_named_type(field.type), value)
    return found


def _serialize(kind: Any, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_serialize(kind, each) for each in value]
    if is_input_object_type(kind):
        return serialize_arguments(kind.fields, vars(value))
    return value.name if isinstance(value, Enum) else kind.serialize(value)
