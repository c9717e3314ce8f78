"""Uses a row's JSON again while its record, and all that its joins give, are as they were.

An entity's attributes never change, so entities are compared by identity. Other values are compared
as JSON. Joins that declare their inputs run again only when those change. The inputs are read every
time, so scope and degraded sources are the caller's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress, count, repeat
from math import ceil
from operator import not_
from typing import Any, NamedTuple, Protocol

from msgspec import Raw

from gateway.execution.budget import Budget
from gateway.execution.columns import Column
from gateway.execution.encoding import encode_each
from gateway.execution.plan import Field, Many, Selection, Shape
from gateway.execution.resolution import Inputs, resolve
from gateway.execution.row_store import NewRow, RowStore, Table, Versions
from resolvers.core.eager import overlap

_MISSING = Raw()


class Run(Protocol):
    inputs: Inputs
    budget: Budget

    async def complete(self, field: Field, shape: Shape, values: Column) -> Column: ...

    async def new_rows(
        self, selection: Selection, parents: Column, known: Mapping[Field, Column]
    ) -> Column: ...


class _Joined(NamedTuple):
    field: Field
    # Entities as the join gave them; or else completed values, as JSON unless they have errors.
    values: Column
    are_entities: bool


async def reused_rows(run: Run, store: RowStore, selection: Selection, records: Column) -> Column:
    context, reads = run.inputs.context, selection.reads
    inputs = await context.read_inputs(reads, records) if reads else {}
    if reads is None or inputs is None:
        return await _joined_rows(run, store, selection, records, None)
    versions = store.versions_of(inputs)
    table = store.table((selection.store_key, context.scope))
    rows, missed = _stored(run, table, table.confirmed_at(versions), map(id, records))
    if missed:
        found = await _joined_rows(run, store, selection, _taken(records, missed), versions)
        _fill(rows, missed, found)
    return rows


async def _joined_rows(
    run: Run, store: RowStore, selection: Selection, records: Column, versions: Versions | None
) -> Column:
    joins = await overlap(_join(run, field, records) for field in selection.joined)
    table = store.table(name := (selection.store_key, run.inputs.context.scope))
    rows, missed = _stored(run, table, table.rows, _keys(records, joins))
    if missed:
        changed = _taken(records, missed)
        joined = [each._replace(values=_taken(each.values, missed)) for each in joins]
        made = await _new_rows(run, selection, changed, joined)
        objects = zip(changed, *(each.values for each in joined if each.are_entities), strict=True)
        new = map(NewRow, [each.id for each in changed], _keys(changed, joined), objects, made)
        await store.put(name, [each for each in new if type(each.json) is bytes], run.budget.time)
        _fill(rows, missed, _as_raw(made))
    if versions is not None:
        store.table(name).confirm(versions, _keys(records, joins))
    return rows


def _stored(
    run: Run, table: Table, by_key: Mapping[Any, Raw], keys: Iterable[object]
) -> tuple[list[Any], list[int]]:
    """The rows, charged to the budget, and the places of those that are missing."""
    rows = list(map(by_key.get, keys, repeat(_MISSING)))
    size = sum(map(len, rows))
    run.budget.is_estimate = True
    run.budget.spend(ceil(size * table.density))
    run.budget.spend_bytes(size)
    return rows, [] if all(rows) else list(compress(count(), map(not_, rows)))


def _keys(records: Column, joins: list[_Joined]) -> zip[tuple[object, ...]]:
    parts = [map(id, each.values) if each.are_entities else each.values for each in joins]
    return zip(map(id, records), *parts, strict=True)


async def _join(run: Run, field: Field, records: Column) -> _Joined:
    await run.budget.time.pause()
    values = await resolve(run.inputs, field, records)
    # A tuple of entities is kept with its source. A list was made for this caller.
    if field.gives_entities and not (type(field.shape) is Many and list in map(type, values)):
        return _Joined(field, values, True)
    budget, before = run.budget, run.budget.spent
    completed = await run.complete(field, field.shape, values)
    return _Joined(field, await encode_each(completed, budget, budget.spent - before), False)


async def _new_rows(
    run: Run, selection: Selection, records: Column, joins: list[_Joined]
) -> Column:
    budget, before = run.budget, run.budget.spent
    known = {
        field: await run.complete(field, field.shape, values) if are_entities else _as_raw(values)
        for field, values, are_entities in joins
    }
    rows = await run.new_rows(selection, records, known)
    return await encode_each(rows, budget, budget.spent - before)


def _as_raw(encoded: Column) -> list[Any]:
    return [Raw(each) if type(each) is bytes else each for each in encoded]


def _taken(column: Column, places: list[int]) -> list[Any]:
    return list(map(column.__getitem__, places))


def _fill(column: list[Any], places: list[int], values: Column) -> None:
    for at, value in zip(places, values, strict=True):
        column[at] = value
