"""Publishes the enums that records already use, with a description for each value."""

from enum import Enum

import strawberry


def publish(enum: type[Enum], description: str, name: str | None = None, **values: str) -> None:
    strawberry.enum(enum, name=name, description=description)
    for value in enum.__strawberry_definition__.values:  # type: ignore[attr-defined]
        value.description = values.pop(value.name, None)
    if values:
        raise ValueError(f"{enum.__name__} has no {', '.join(values)}")
