"""Only one module may use Strawberry's internals, which change between its minor releases."""

import ast

import pytest

from tests.support.shared_data import REPOSITORY

ALLOWED = REPOSITORY / "schema" / "core" / "strawberry_internals.py"
PUBLIC_MODULES = {"strawberry", "strawberry.schema.config"}
INTERNAL_NAMES = {
    "DEFINITION_BACKREF",
    "__strawberry_definition__",
    "_raw_info",
    "_schema",
    "base_resolver",
    "graphql_name",
    "is_basic_field",
    "python_name",
    "schema_converter",
    "strawberry-definition",
}


def internals_in(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from filter(is_internal_module, (each.name for each in names))
            case ast.ImportFrom(str(module)) if is_internal_module(module):
                yield module
            case ast.Attribute(ast.Name("self")):
                pass
            case ast.Attribute(attr=name) | ast.Constant(str(name)) if name in INTERNAL_NAMES:
                yield name


def is_internal_module(name):
    return name.partition(".")[0] == "strawberry" and name not in PUBLIC_MODULES


def test_no_other_module_uses_them():
    found = [
        f"{path.relative_to(REPOSITORY)}: {name}"
        for package in ("gateway", "schema", "resolvers")
        for path in (REPOSITORY / package).rglob("*.py")
        if path != ALLOWED
        for name in internals_in(path.read_bytes())
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "import strawberry.types.field",
        "from strawberry.utils import str_converters",
        "self.engine.schema._schema",
        "field.extensions['strawberry-definition']",
    ],
)
def test_each_kind_of_use_is_caught(source):
    assert list(internals_in(source))
