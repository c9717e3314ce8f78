"""A mutation as it was declared, and as it was called."""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any

from msgspec import Struct, structs

from resolvers.caller import Role
from resolvers.fleet.ids import Kind


class Declaration(Struct, frozen=True):
    # As in GraphQL.
    name: str
    role: Role
    kind: Kind
    # The path to the argument that names what is written.
    field: tuple[str, ...]

    @property
    def creates(self) -> bool:
        """Its target is then a cluster."""
        return self.field[-1] == "cluster"


class Request(Struct, frozen=True):
    declaration: Declaration
    target: str
    # As `plain` gives them.
    arguments: dict[str, Any]
    dry_run: bool = False
    idempotency_key: str | None = None
    expected_revision: str | None = None


def plain(value: Any) -> Any:
    """Arguments as JSON, alike on every replica. What was left out or null is dropped."""
    if isinstance(value, Struct):
        value = structs.asdict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Enum):
        return value.name
    return value if value is None or isinstance(value, str | int | float) else str(value)
