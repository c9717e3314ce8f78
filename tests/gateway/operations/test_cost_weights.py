"""A weight that a field declares is charged, whatever the field and its type are called."""

import pytest
import strawberry
from graphql import parse

from gateway.operations.limits.cost import Cost
from gateway.settings.limits import Limits
from schema.core.cost import CostWeight
from schema.core.fields import batch, field, root
from schema.core.strawberry_internals import graphql_schema
from schema.core.subscriptions import watch


async def unused(*_):
    raise AssertionError("estimating a cost runs nothing")


@strawberry.type
class Slot:
    name: str


@strawberry.type
class Rack:
    unweighted: list[Slot] = field("")
    slots: list[Slot] = field("", CostWeight(list_length=42))
    spares: list[Slot] = batch(unused, "", CostWeight(list_length=3, search=700))
    serials: list[str] = field("", CostWeight(list_length=9))
    watts: int = batch(unused, "", CostWeight(search=300))


@strawberry.type
class Query:
    rack: Rack = root(unused, "")
    racks: list[Rack] = root(unused, "", CostWeight(list_length=10, search=1000))


@strawberry.type
class Subscription:
    rack: Rack = watch(unused, "", CostWeight(search=2000))


SCHEMA = graphql_schema(strawberry.Schema(Query, subscription=Subscription))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{ rack { unweighted { name } } }", 1 + 1 + 5),
        ("{ rack { slots { name } } }", 1 + 1 + 42),
        ("{ rack { serials } }", 1 + 9),
        ("{ rack { a: watts b: watts } }", 1 + 2 * (1 + 300)),
        # A search is charged once, not for each of its ten parents.
        ("{ racks { spares { name } } }", (1 + 1000) + (10 + 700) + 10 * 3),
        ("subscription { rack { __typename } }", 1 + 2000 + 1),
    ],
)
def test_a_declared_weight_is_charged(text, expected):
    document = parse(text)
    assert Cost(SCHEMA, document, document.definitions[0], Limits()).estimate({}) == expected
