"""Compiles a selection's fields that are attributes all the way down into one comprehension.

That visits each record once, and lets CPython specialise every read. The comprehension handles
no errors: it drops any row with an unexpected value, and the caller then resolves column by column.
Its source holds names from the schema, and nothing that a client wrote.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from types import CodeType
from typing import Any

from msgspec import Struct

from gateway.execution.columns import RANGE_TESTS, Column, row_class
from gateway.execution.plan import Field, Leaf, Selection

# Compiling takes about as long as reading this many rows column by column.
ROWS_BEFORE_COMPILING = 200
READ = "{parent}.{attribute}"


def inlined(selection: Selection, parents: Column) -> list[Any] | None:
    """Rows that lack only the other fields' values, if they can be had in one pass."""
    if selection.compiled is None:
        selection.rows_seen += len(parents)
        if selection.rows_seen < ROWS_BEFORE_COMPILING:
            return None
        selection.compiled = _Writer().compile(selection)
    try:
        rows = selection.compiled(parents)
    except Exception:
        return None
    return rows if len(rows) == len(parents) else None


class _Writer:
    def __init__(self) -> None:
        self.numbers = count()
        self.names: dict[str, Any] = {"Record": type(Struct)}

    def compile(self, selection: Selection) -> Callable[[Column], list[Any]]:
        value, test = self.row(selection, "parent")
        source = f"lambda parents: [{value} for parent in parents if {test}]"
        function: Callable[[Column], list[Any]] = eval(_code(source), self.names)
        return function

    def field(self, field: Field, parent: str) -> tuple[str, str]:
        """Expressions for its value, and for a test that reads the value and checks it."""
        if not field.is_inlined:
            return "None", "True"
        if field.attribute is None:
            return self.constant(field.parent_type.name), "True"
        name, shape = f"v{next(self.numbers)}", field.shape
        read = f"({name} := {READ.format(parent=parent, attribute=field.attribute)})"
        first_use = read if shape.required else name
        if isinstance(shape, Leaf):
            value, test = name, f"type({first_use}) is {self.constant(shape.kind)}"
            test += f" and {RANGE_TESTS[shape.in_range].format(name)}" if shape.in_range else ""
        else:
            assert isinstance(shape, Selection)
            value, test = self.row(shape, name)
            test = f"type(type({first_use})) is Record and {test}"
        if shape.required:
            return value, test
        return f"(None if {name} is None else {value})", f"({read} is None or {test})"

    def row(self, selection: Selection, record: str) -> tuple[str, str]:
        values, tests = zip(*(self.field(each, record) for each in selection.fields), strict=True)
        row = self.constant(row_class(selection.keys))
        return f"{row}({', '.join(values)})", " and ".join(tests)

    def constant(self, value: object) -> str:
        name = f"c{next(self.numbers)}"
        self.names[name] = value
        return name


@lru_cache(maxsize=1024)
def _code(source: str) -> CodeType:
    return compile(source, "<inlined fields>", "eval")
