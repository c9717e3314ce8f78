"""A mutation as it was declared, and as it was called."""

from typing import Any

from msgspec import Struct

from resolvers.core.caller import Role
from resolvers.model.ids import IdKind


class Declaration(Struct, frozen=True):
    # As in GraphQL.
    name: str
    role: Role
    kind: IdKind
    # The path to the argument that names what is written.
    field: tuple[str, ...]

    @property
    def creates(self) -> bool:
        """Its target is then a cluster."""
        return self.field[-1] == "cluster"


class Request(Struct, frozen=True):
    declaration: Declaration
    target: str
    # As JSON, spelled as in GraphQL.
    arguments: dict[str, Any]
    dry_run: bool = False
    idempotency_key: str | None = None
    expected_revision: str | None = None
