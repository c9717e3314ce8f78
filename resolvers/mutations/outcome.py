"""How a write ends."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from resolvers.core.errors import FleetError, UpstreamUnavailable
from resolvers.placement.request import Invalid


class Code(Enum):
    INVALID = "INVALID"
    NOT_FOUND = "NOT_FOUND"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    CONFLICT = "CONFLICT"
    INSUFFICIENT_CAPACITY = "INSUFFICIENT_CAPACITY"
    NOT_SUPPORTED = "NOT_SUPPORTED"
    UPSTREAM_REJECTED = "UPSTREAM_REJECTED"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"


class UserError(Struct, frozen=True):
    code: Code
    message: str
    # The path to the argument at fault, as GraphQL spells it.
    field: tuple[str, ...] | None = None


class Outcome(Struct, frozen=True):
    """Ids rather than objects, so that a payload shows them as they are now, in a replay too."""

    ids: tuple[str, ...] = ()
    user_errors: tuple[UserError, ...] = ()
    # JSON that a payload is made from besides. Kept for a replay, so it is a stored format.
    details: Any = None
    # The mutation's own, for its payload.
    arguments: Mapping[str, Any] = {}

    @classmethod
    def of(cls, *ids: str) -> Self:
        return cls(ids)


class WriteRefused(Exception):
    """Ends a write with userErrors."""

    def __init__(self, code: Code, message: str, *field: str) -> None:
        super().__init__(message)
        self.errors: tuple[UserError, ...] = (UserError(code, message, field or None),)

    @classmethod
    def of(cls, errors: Sequence[UserError]) -> Self:
        refusal = cls(errors[0].code, errors[0].message)
        refusal.errors = tuple(errors)
        return refusal

    @property
    def outcome(self) -> Outcome:
        return Outcome(user_errors=self.errors)


class NothingWritten(UpstreamUnavailable):
    """Ends a write that a source keeps from beginning. Its idempotency key stays unused."""

    def __init__(self, source: str, why: str) -> None:
        FleetError.__init__(self, f"nothing was written, as {source} {why}")
        self.source_id = source


@contextmanager
def within(*path: str) -> Iterator[None]:
    """For checks that name a field only from where they stand. Invalid becomes a WriteRefused."""
    try:
        yield
    except Invalid as error:
        raise WriteRefused(Code.INVALID, str(error), *path, *error.field) from None
    except WriteRefused as refusal:
        moved = [replace(each, field=(*path, *(each.field or ()))) for each in refusal.errors]
        raise WriteRefused.of(moved) from None
