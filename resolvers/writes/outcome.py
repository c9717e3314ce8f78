"""How a write ends."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, Self

from msgspec import Struct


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
    # What no id can find, such as the object that a dry run would create. Not kept for a replay.
    preview: Any = None

    @classmethod
    def of(cls, *ids: str) -> Self:
        return cls(ids)


class Refusal(Exception):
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
