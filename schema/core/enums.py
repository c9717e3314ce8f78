"""Publishes the enums that records already use, with a description for each value."""

from enum import Enum

import strawberry

from schema.core.strawberry_internals import describe_enum_values


def publish(enum: type[Enum], description: str, name: str | None = None, **values: str) -> None:
    strawberry.enum(enum, name=name, description=description)
    if unknown := [key for key in values if key not in enum.__members__]:
        raise ValueError(f"{enum.__name__} has no {', '.join(unknown)}")
    describe_enum_values(enum, values)
