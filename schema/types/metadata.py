"""Small parts that several kinds of object share."""

from typing import Any

import strawberry

from resolvers.model.metadata import TaintEffect, label_list
from resolvers.runtime.joins import each, reading
from schema.core.cost import CostWeight
from schema.core.enums import publish
from schema.core.fields import Argument, batch, field
from schema.core.scalars import DateTime

LABELS_WEIGHT = CostWeight(list_length=15)
TAINTS_WEIGHT = CostWeight(list_length=2)

publish(
    TaintEffect,
    "What a taint does to pods that do not tolerate it.",
    NO_SCHEDULE="They are not placed here.",
    PREFER_NO_SCHEDULE="They are placed here only if need be. Placement ignores it.",
    NO_EXECUTE="They are not placed here, and running ones are evicted.",
)


@strawberry.type(description="A Kubernetes label.")
class Label:
    key: str = field("Its key.")
    value: str = field("Its value, which may be empty.")


@strawberry.type(description="Keeps away the pods that do not tolerate it.")
class Taint:
    key: str = field("Its key.")
    value: str | None = field("Null if it has none.")
    effect: TaintEffect | None = field("Null for an effect that is not known here.")
    added_at: DateTime | None = field("When it was added. Kubernetes records that only for some.")


@strawberry.type(description="One aspect of an object's state, as its controller reports it.")
class Condition:
    type: str = field("Which aspect, such as Ready.")
    status: str = field("True, False or Unknown.")
    reason: str | None = field("Why, in one word. Null if none is given.")
    message: str | None = field("Why, for a person to read. Null if none is given.")
    changed_at: DateTime | None = field("When the status last changed. Null if not recorded.")


def all_labels() -> Any:
    return batch(
        reading(each(lambda record: label_list(record.labels))),
        "Its labels, by key.",
        LABELS_WEIGHT,
    )


def one_label() -> Any:
    return batch(
        reading(each(lambda record, key: record.labels.get(key))),
        "One label's value. Null if it has no such label.",
        key=Argument(str, "The label's key."),
    )
