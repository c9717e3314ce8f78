"""Runs one operation on both executors, with the same faults injected, and compares."""

import asyncio
import builtins
import copy
import json
from collections import Counter
from inspect import isawaitable
from itertools import count
from types import SimpleNamespace
from zlib import crc32

import graphql
import msgspec

from gateway.execution import Executable, LargeResult, Options, encoding, inline, planner, run
from resolvers.core import time_slice
from resolvers.runtime.joins import reading
from schema.core.strawberry_internals import StrawberryExecutor

WRONG_VALUES = [
    None,
    None,
    graphql.Undefined,
    "text",
    "7",
    7,
    2**40,
    1.5,
    float("nan"),
    True,
    [None],
]


class FaultInjector:
    """Spoils a share of the values that fields resolve to, whichever executor asks for them."""

    def __init__(self, schema, monkeypatch):
        # An attribute is spoiled alike in every round, since a record does not change.
        self.seed, self.rate, self.round = 0, 0.0, 0
        monkeypatch.setattr(planner, "attrgetter", lambda name: lambda row: self.read(row, name))
        monkeypatch.setattr(builtins, "spoiled_read", self.read, raising=False)
        monkeypatch.setattr(inline, "READ", "spoiled_read({parent}, {attribute!r})")
        for named in schema._schema.type_map.values():
            if graphql.is_object_type(named) and not named.name.startswith("__"):
                for definition in named.fields.values():
                    self.intercept(definition, monkeypatch)

    def intercept(self, definition, monkeypatch):
        field = definition.extensions["strawberry-definition"]
        if field.is_basic_field:
            monkeypatch.setattr(field, "default_resolver", self.read)
        if not (batch := field.metadata.get("batch")):
            return
        name, resolve = field.python_name, definition.resolve

        async def spoiled_batch(context, parents, **arguments):
            if self.roll(name, "waits") < self.rate * 5:
                await asyncio.sleep(0)
            self.fail_whole(name)
            values = await settled(batch(context, parents, **arguments))
            return [self.spoil(name, *pair) for pair in zip(parents, values, strict=True)]

        async def spoiled_resolver(parent, info, **arguments):
            self.fail_whole(name)
            return self.spoil(name, parent, await settled(resolve(parent, info, **arguments)))

        def is_down(*_):
            self.fail_whole(name)

        if getattr(batch, "reads", None):
            reading(spoiled_batch, *batch.reads, is_down)
        monkeypatch.setattr(field, "metadata", {"batch": spoiled_batch})
        monkeypatch.setattr(definition, "resolve", spoiled_resolver)

    def roll(self, *causes):
        return crc32(repr((self.seed, causes)).encode()[::-1]) * 2654435761 % 2**32 / 2**32

    def fail_whole(self, name):
        if self.roll(name, "is down", self.round) < self.rate:
            raise ConnectionError(f"the source of {name} is down")

    def read(self, parent, name):
        value = self.spoil(name, parent, getattr(parent, name))
        if isinstance(value, LookupError):
            raise value
        return value

    def spoil(self, name, parent, value):
        if not self.rate or isinstance(value, Exception):
            return value
        row = getattr(parent, "name", None)
        if self.roll(name, row) >= self.rate:
            return value
        failures = [LookupError(f"no {name} for {row}"), OSError(f"{name} failed")]
        choices = WRONG_VALUES + failures
        if isinstance(value, list | tuple):
            choices = [None, 7, iter(value), [*value, None], [failures[1], *value], *failures]
        elif hasattr(value, "__struct_fields__") or hasattr(value, "__dataclass_fields__"):
            # A stranger among the parents would fail a whole batch, and batches differ.
            choices = [None, *failures]
        elif value is None:
            choices = failures
        return choices[int(self.roll(name, row, "how") * len(choices))]


def vary_thresholds(monkeypatch, random):
    """So that small answers also meet what is there for large ones."""
    monkeypatch.setattr(run, "LONGEST_COLUMN", random.choice([5000, 5000, 7]))
    monkeypatch.setattr(time_slice, "SLICE_SECONDS", random.choice([0.01, 0.01, 0.0002]))
    monkeypatch.setattr(inline, "ROWS_BEFORE_COMPILING", random.choice([0, 0, 200]))
    monkeypatch.setattr(encoding, "MOST_VALUES_AT_ONCE", random.choice([0, 250_000, 250_000]))


class _ReportingEverything(StrawberryExecutor):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.error_propagation = False


async def settled(value):
    return await value if isawaitable(value) else value


def bare_context(**more):
    """All that the executor needs of one."""
    return SimpleNamespace(time_slice=time_slice.TimeSlice(), scope=None, **more)


def executable(schema, document):
    document = graphql.parse(document) if isinstance(document, str) else document
    return Executable(schema._schema, document, graphql.get_operation_ast(document))


async def answer(operation, context=None, variables=None, root=None, **options):
    """With its data as a client would decode it."""
    running = operation.bind(variables or {}, Options(**options))(context or bare_context(), root)
    result = await settled(running)
    result.data = msgspec.json.decode(msgspec.json.encode(result.data))
    return result


def described(error):
    formatted = json.dumps(error.formatted, sort_keys=True)
    return tuple(error.path or ()), formatted, type(error.original_error)


def nulled_place(data, path):
    """The start of an error's path, as far as the null that it caused."""
    for length, key in enumerate(path):
        if data is None:
            return path[:length]
        data = data[key]
    assert data is None, f"{path} has both an error and a value"
    return path


def assert_same_text(ours, stock):
    if ours != stock:
        same = next(at for at in count() if ours[at : at + 1] != stock[at : at + 1])
        near = slice(max(0, same - 200), same + 200)
        raise AssertionError(f"the data differs\nours:  …{ours[near]}\nstock: …{stock[near]}")


async def assert_executors_agree(
    schema, document, variables, new_context=bare_context, *, root=None, operation=None, store=None
):
    """Returns counts of what the operation met, so that a caller can tell it was not trivial.

    Pass one `operation` and `store` again, to have its rows reused.
    """
    assert operation or graphql.validate(schema._schema, document) == []
    operation = operation or executable(schema, document)

    async def stock(executor_class, context):
        options = {"context_value": context, "variable_values": copy.deepcopy(variables)}
        return await settled(
            graphql.execute(
                schema._schema, document, root, executor_class=executor_class, **options
            )
        )

    expected = await stock(StrawberryExecutor, new_context())
    options = Options(store=store)
    actual = await settled(operation.bind(copy.deepcopy(variables), options)(new_context(), root))
    # Encoded, so that the order of keys counts, and 1 differs from 1.0 and from true.
    encoded = msgspec.json.encode(actual.data).decode()
    await LargeResult(actual.data).move_data(moved := bytearray(), time_slice.TimeSlice())
    assert_same_text(moved.decode(), encoded)
    assert_same_text(encoded, msgspec.json.encode(expected.data).decode())

    ours = [described(error) for error in actual.errors or ()]
    theirs = {described(error) for error in expected.errors or ()}
    assert len(ours) == len(set(ours))
    places = {nulled_place(expected.data, path) for path, *_ in ours}
    assert places == {nulled_place(expected.data, path) for path, *_ in theirs}
    # Of several errors under one null, an executor may report any: but only real ones.
    if others := set(ours) - theirs:
        everything = await stock(_ReportingEverything, new_context())
        assert others <= {described(error) for error in everything.errors}
    return Counter(
        sound=not ours,
        failed=bool(ours),
        propagated=any(path not in places for path, *_ in ours),
        large=len(encoded) > 2000,
    )
