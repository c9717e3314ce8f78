"""One execution of a plan: values go down as columns, and come back up as rows."""

from collections.abc import Callable, Coroutine, Mapping
from functools import lru_cache, partial
from itertools import chain, count, repeat
from time import perf_counter
from types import NoneType
from typing import Any

from graphql import ExecutionResult, GraphQLError
from graphql.execution import Executor
from graphql.pyutils import UndefinedType, is_iterable
from msgspec import Struct

from gateway.execution import columns, encoding
from gateway.execution.budget import Budget, TooManyValues
from gateway.execution.columns import Column, attempt_each
from gateway.execution.field_errors import WithErrors, assemble, errors_in, has_errors
from gateway.execution.inline import inlined
from gateway.execution.plan import Abstract, Field, Leaf, Many, Selection, Shape
from gateway.execution.resolution import Inputs, resolve
from gateway.execution.reuse import reused_rows
from gateway.execution.row_store import RowStore
from resolvers.core.eager import overlap

# Nothing can pause in the middle of a column, so longer ones are cut up.
LONGEST_COLUMN = 5000
# With its message, path and locations, an error is as large as this many values.
ERROR_WEIGHT = 20

_SEQUENCES = frozenset([list, tuple])


class Run:
    # Until something fails, no column needs to be searched for errors.
    has_failed = False

    def __init__(self, inputs: Inputs, budget: Budget, store: RowStore | None) -> None:
        self.inputs, self.budget, self.time, self.store = inputs, budget, budget.time, store

    async def query(self, plan: Selection, may_be_long: bool) -> ExecutionResult:
        """Raises TooLarge. With `may_be_long`, even few values are encoded row by row."""
        (data,) = await self.new_rows(plan, [self.inputs.root], {})
        result = await self.result(data, ERROR_WEIGHT)
        if may_be_long or self.budget.spent > encoding.MOST_VALUES_AT_ONCE:
            result.data = await encoding.encode_rows(result.data, self.budget)
        if self.budget.spent_bytes > encoding.MOST_BYTES_AT_ONCE:
            return encoding.LargeResult(result.data, result.errors)
        return result

    async def mutation(self, plan: Selection) -> ExecutionResult:
        values = []
        for field in plan.fields:
            values.append(value := await self.write(field))
            if field.shape.required and type(value) is WithErrors and value.value is None:
                break
        return await self.result(_row_with_errors(plan, values), error_weight=0)

    async def write(self, field: Field) -> Any:
        """An answer that is too large fails alone: other writes are still made and reported."""
        spent = self.budget.spent
        try:
            return (await self.column(field, [self.inputs.root]))[0]
        except TooManyValues as error:
            self.budget.spent = spent
            return self.fail(field, error)

    async def result(self, data: Any, error_weight: int) -> ExecutionResult:
        if type(data) is not WithErrors:
            return ExecutionResult(data)
        errors = []
        for error in errors_in(data):
            errors.append(error)
            self.budget.spend(error_weight)
            await self.time.pause()
        return ExecutionResult(data.value, errors or None)

    def rows(self, selection: Selection, parents: Column) -> Coroutine[Any, Any, Column]:
        # A cluster is no struct. It has few rows, and one can be most of an answer.
        if selection.store_key and self.store and isinstance(parents[0], Struct):
            return reused_rows(self, self.store, selection, parents)
        return self.new_rows(selection, parents, {})

    async def new_rows(
        self, selection: Selection, parents: Column, known: Mapping[Field, Column]
    ) -> Column:
        """`known` has the fields that are already completed."""
        self.budget.spend(len(parents) * len(selection.fields))
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        rows = None if selection.inlined_below is None else inlined(selection, parents)
        if rows:
            self.budget.spend(len(rows) * (selection.inlined_below or 0))
        # By the field's position.
        done: dict[int, Column] = {}
        waiting: dict[int, Column | None] = {}
        for at, field in enumerate(selection.fields):
            if rows and field.is_inlined:
                continue
            if perf_counter() > self.time.pause_at:
                await self.time.pause()
            if field in known:
                done[at] = known[field]
                continue
            done[at] = values = columns.read_each(field.read, parents) if field.read else ()
            if not (field.read and type(field.shape) is Leaf and field.shape.accepts(values)):
                waiting[at] = values or None
        if waiting:
            jobs = (self.column(selection.fields[at], parents, waiting[at]) for at in waiting)
            finished = await overlap(jobs) if len(waiting) > 1 else [await next(jobs)]
            done.update(zip(waiting, finished, strict=True))
        if rows:
            columns.fill(rows, done)
        else:
            rows = columns.rows(selection.keys, list(done.values()), len(parents))
        if self.has_failed and any(map(has_errors, done.values())):
            await self.mark_errors(selection, rows)
        return rows

    async def mark_errors(self, selection: Selection, rows: list[Any]) -> None:
        for index, row in enumerate(rows):
            if has_errors(values := columns.values_of(row)):
                rows[index] = _row_with_errors(selection, values)
                await self.time.pause()

    async def column(self, field: Field, parents: Column, values: Column | None = None) -> Column:
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        if values is None:
            values = await resolve(self.inputs, field, parents)
        return await self.complete(field, field.shape, values)

    async def complete(self, field: Field, shape: Shape, values: Column) -> Column:
        """Sets nulls and failures aside, and completes the rest together."""
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        if len(values) > LONGEST_COLUMN:
            starts = range(0, len(values), LONGEST_COLUMN)
            jobs = (self.complete(field, shape, values[at : at + LONGEST_COLUMN]) for at in starts)
            return list(chain.from_iterable(await overlap(jobs)))
        if type(shape) is Leaf and shape.accepts(values):
            return values
        kinds = set(map(type, values))
        if absent := set(filter(_is_null_or_error, kinds)):
            present = [value for value in values if type(value) not in absent]
            completed = iter(await self.complete(field, shape, present) if present else ())
            if absent == {NoneType} and not shape.required:
                return [None if value is None else next(completed) for value in values]
            fill = partial(self.null_or_error, field, shape)
            return [fill(value) if type(value) in absent else next(completed) for value in values]
        if isinstance(shape, Selection):
            return await self.objects(shape, values)
        if isinstance(shape, Many):
            if kinds <= _SEQUENCES:
                return await self.lists(field, shape, values)
            return await self.complete(field, shape, attempt_each(partial(_as_list, field), values))
        if isinstance(shape, Leaf):
            return self.leaves(field, shape, values)
        return await self.abstract(shape, values, kinds)

    def null_or_error(self, field: Field, shape: Shape, value: object) -> WithErrors | None:
        if isinstance(value, Exception):
            return self.fail(field, value)
        if not shape.required:
            return None
        message = f"Cannot return null for non-nullable field {field.coordinate}."
        return self.fail(field, TypeError(message))

    def fail(self, field: Field, error: Exception) -> WithErrors:
        self.has_failed = True
        return WithErrors(None, error, field.nodes)

    def leaves(self, field: Field, leaf: Leaf, values: Column) -> Column:
        def coerce(value: object) -> object:
            try:
                return Executor.complete_leaf_value(leaf.type, value)
            except Exception as error:
                return self.fail(field, error)

        # Coercing costs so much that even a few repeats, as among enums, repay the search.
        if len(values) > 4:
            values, spread = columns.distinct(values)
            return spread(list(map(coerce, values)))
        return list(map(coerce, values))

    async def lists(self, field: Field, shape: Many, values: Column) -> Column:
        # Thousands of lists would trigger the garbage collector, which soon untracks tuples.
        kind = list if len(values) == 1 else tuple
        self.budget.spend(total := sum(map(len, values)))
        if not total:
            return [[]] if kind is list else [()] * len(values)
        if total <= LONGEST_COLUMN:
            return await self.items(field, shape, values, kind)
        # One column of all the items would take the garbage collector 100 ms to go through.
        step = max(1, len(values) * LONGEST_COLUMN // total)
        starts = range(0, len(values), step)
        jobs = (self.items(field, shape, values[at : at + step], kind) for at in starts)
        return list(chain.from_iterable(await overlap(jobs)))

    async def items(
        self, field: Field, shape: Many, values: Column, kind: Callable[[Column], Column]
    ) -> Column:
        """Completes the items of several lists as one column, and gives a `kind` for each."""
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        items: Column = list(chain.from_iterable(values))
        items = await self.complete(field, shape.item, items) if items else ()
        lists = columns.regroup(kind(items), map(len, values))
        if not (self.has_failed and has_errors(items)):
            return lists
        required = repeat(shape.item.required)
        return [
            assemble(zip(count(), each, required), list) if has_errors(each) else each
            for each in lists
        ]

    async def objects(self, selection: Selection, values: Column) -> Column:
        if selection.width is None or selection.width < 2 or not columns.has_repeats(values):
            return await self.rows(selection, values)
        objects, spread = columns.distinct(values)
        self.budget.spend((len(values) - len(objects)) * selection.width)
        return spread(await self.rows(selection, objects))

    async def abstract(self, shape: Abstract, values: Column, kinds: set[type]) -> Column:
        groups: Mapping[type, Column] = {type(values[0]): values}
        if len(kinds) > 1:
            groups = {kind: [value for value in values if type(value) is kind] for kind in kinds}
        completed = await overlap(
            self.rows(shape.selections[shape.type_name_of(group[0])], group)
            for group in groups.values()
        )
        if len(kinds) == 1:
            return completed[0]
        rows = dict(zip(groups, map(iter, completed), strict=True))
        return [next(rows[type(value)]) for value in values]


@lru_cache(maxsize=1024)
def _is_null_or_error(kind: type) -> bool:
    return issubclass(kind, NoneType | UndefinedType | Exception)


def _as_list(field: Field, value: Any) -> list[Any]:
    if not is_iterable(value):
        raise GraphQLError(
            f"Expected Iterable, but did not find one for field '{field.coordinate}'."
        )
    return list(value)


def _row_with_errors(selection: Selection, values: Column) -> WithErrors:
    keys, required = selection.keys, [field.shape.required for field in selection.fields]
    members = zip(keys, values, required, strict=False)
    return assemble(members, lambda kept: dict(zip(keys, kept, strict=True)))
