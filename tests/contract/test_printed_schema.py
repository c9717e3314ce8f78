"""schema/schema.graphql is current, described, and safe for the clients of the last release."""

from pathlib import Path

import pytest
from graphql import (
    DangerousChangeType,
    build_schema,
    find_breaking_changes,
    find_dangerous_changes,
    print_ast,
    specified_scalar_types,
)

from tests.support.live import shared_schema
from tests.support.shared_data import REPOSITORY

PRINTED = REPOSITORY / "schema" / "schema.graphql"
# Replaced by the printed schema at each release.
RELEASED = Path(__file__).with_name("released.graphql")


def read(sdl):
    # Federation's directives are linked, not defined.
    return build_schema(sdl, assume_valid=True)


@pytest.fixture(scope="module")
def current():
    return read(shared_schema().as_str())


def directives(schema):
    return {
        f"{name} {print_ast(directive)}"
        for name, kind in schema.type_map.items()
        for directive in (kind.ast_node and kind.ast_node.directives) or ()
    }


def breaks(old, new):
    """For clients, as graphql-core judges it or by a changed default, and for supergraphs."""
    changed_default = DangerousChangeType.ARG_DEFAULT_VALUE_CHANGE
    defaults = [each for each in find_dangerous_changes(old, new) if each.type is changed_default]
    lost = [f"{each} was removed." for each in sorted(directives(old) - directives(new))]
    return [each.description for each in (*find_breaking_changes(old, new), *defaults)] + lost


def undescribed(schema):
    for name, kind in schema.type_map.items():
        if name.startswith("_") or name in specified_scalar_types:
            continue
        parts = {name: kind}
        for field_name, field in getattr(kind, "fields", {}).items():
            parts[f"{name}.{field_name}"] = field
            arguments = getattr(field, "args", {})
            parts |= {f"{name}.{field_name}({key}:)": each for key, each in arguments.items()}
        yield from (key for key, part in parts.items() if not (part.description or "").strip())


def test_the_checked_in_schema_is_current():
    is_current = PRINTED.read_text("utf-8") == f"{shared_schema().as_str()}\n"
    assert is_current, "schema/schema.graphql is out of date: run `make schema`"


def test_nothing_breaks_a_client_of_the_released_schema(current):
    assert breaks(read(RELEASED.read_text("utf-8")), current) == []


def test_every_type_field_and_argument_has_a_description(current):
    assert list(undescribed(current)) == []


SAMPLE = """
type Query { nodes(first: Int! = 100): [Node!] }
type Node @key(fields: "id") { id: ID! state: State }
enum State { UP DOWN }
"""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (" state: State", "", "state"),
        ("id: ID!", "id: ID", "Node.id"),
        (" DOWN", "", "DOWN"),
        ("= 100", "= 100, zone: String!", "zone"),
        ("= 100", "= 10", "first"),
        ('@key(fields: "id")', "", "@key"),
    ],
)
def test_each_kind_of_breaking_change_is_caught(old, new, named):
    (problem,) = breaks(read(SAMPLE), read(SAMPLE.replace(old, new)))
    assert named in problem


def test_an_addition_breaks_nothing():
    grown = SAMPLE.replace("= 100", "= 100, zone: String").replace("DOWN", "DOWN GONE")
    assert breaks(read(SAMPLE), read(grown.replace("id: ID!", "id: ID! name: String"))) == []


def test_a_missing_description_is_caught():
    sdl = 'type Query { "About." a(b: In): Int c: Int } "About." input In { d: Int }'
    assert set(undescribed(read(sdl))) == {"Query", "Query.a(b:)", "Query.c", "In.d"}
