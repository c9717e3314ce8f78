"""One execution of a plan: values go down as columns, and come back up as rows."""

from collections import defaultdict
from functools import lru_cache, partial
from itertools import chain, count, repeat
from time import perf_counter
from types import NoneType
from typing import Any

from graphql import ExecutionResult, GraphQLError, GraphQLResolveInfo, located_error
from graphql.execution import Executor
from graphql.execution.executor import invalid_return_type_error
from graphql.pyutils import UndefinedType, is_iterable

from gateway.execution import columns, encoding
from gateway.execution.budget import Budget, TooLarge, TooManyValues
from gateway.execution.columns import Column, attempt_each
from gateway.execution.eager import overlap
from gateway.execution.field_errors import WithErrors, assemble, errors_in, has_errors
from gateway.execution.inline import inlined
from gateway.execution.plan import Abstract, Field, Leaf, Many, Selection, Shape
from gateway.execution.resolution import await_pending, info_for, is_pending, resolve

# Nothing can pause in the middle of a column, so longer ones are cut up.
LONGEST_COLUMN = 5000
# With its message, path and locations, an error is as large as this many values.
ERROR_WEIGHT = 20

_SEQUENCES = frozenset([list, tuple])


class Run:
    def __init__(self, executor: Executor[Any], budget: Budget, *, plain: bool) -> None:
        self.executor = executor
        self.budget = budget
        self.time = budget.time
        self.plain = plain
        # Until something fails, no column needs to be searched for errors.
        self.has_failed = False

    async def query(self, plan: Selection) -> ExecutionResult:
        try:
            (data,) = await self.rows(plan, [self.executor.root_value])
            result = await self.result(data, ERROR_WEIGHT)
            if not self.plain and self.budget.spent > encoding.MOST_VALUES_AT_ONCE:
                data = await encoding.encode_rows(result.data, self.budget)
                return ExecutionResult(data, result.errors)
        except TooLarge as error:
            # Its traceback would keep the rows until the next garbage collection.
            return ExecutionResult(None, [located_error(error.with_traceback(None))])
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
            return (await self.column(field, [self.executor.root_value]))[0]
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

    async def rows(self, selection: Selection, parents: Column) -> Column:
        self.budget.spend(len(parents) * len(selection.fields))
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        may_inline = selection.inlined_below is not None and not self.plain
        if may_inline and (rows := inlined(selection, parents)):
            return await self.fill_rows(selection, parents, rows)
        done: list[Column] = []
        unfinished: list[tuple[int, Field, Column | None]] = []
        for field in selection.fields:
            if perf_counter() > self.time.pause_at:
                await self.time.pause()
            values: Column | None = None
            if field.read:
                values = columns.read_each(field.read, parents)
                if type(field.shape) is Leaf and field.shape.accepts(values):
                    done.append(values)
                    continue
            unfinished.append((len(done), field, values))
            done.append(())
        if unfinished:
            jobs = (self.column(field, parents, values) for _, field, values in unfinished)
            finished = await overlap(jobs) if len(unfinished) > 1 else [await next(jobs)]
            for (index, _, _), column in zip(unfinished, finished, strict=True):
                done[index] = column
            if self.has_failed and any(map(has_errors, finished)):
                return await self.rows_with_errors(selection, done)
        return columns.rows(selection.keys, done, len(parents), plain=self.plain)

    async def fill_rows(self, selection: Selection, parents: Column, rows: list[Any]) -> Column:
        """Adds the fields that were not inlined."""
        self.budget.spend(len(rows) * (selection.inlined_below or 0))
        others = [(at, field) for at, field in enumerate(selection.fields) if not field.is_inlined]
        if not others:
            return rows
        jobs = (self.column(field, parents) for _, field in others)
        finished = await overlap(jobs) if len(others) > 1 else [await next(jobs)]
        for (index, _), column in zip(others, finished, strict=True):
            columns.fill(rows, index, column)
        if self.has_failed and any(map(has_errors, finished)):
            return await self.rows_with_errors(selection, columns.columns_of(rows))
        return rows

    async def rows_with_errors(self, selection: Selection, done: list[Column]) -> Column:
        rows = columns.rows(selection.keys, done, len(done[0]), plain=self.plain)
        for index, values in enumerate(zip(*done, strict=True)):
            if has_errors(values):
                rows[index] = _row_with_errors(selection, values)
                await self.time.pause()
        return rows

    async def column(self, field: Field, parents: Column, values: Column | None = None) -> Column:
        if perf_counter() > self.time.pause_at:
            await self.time.pause()
        if values is None:
            values = await resolve(self.executor, field, parents)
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
        if any(map(is_pending, kinds)):
            return await self.complete(field, shape, await await_pending(values))
        if absent := set(filter(_is_null_or_error, kinds)):
            present = [value for value in values if type(value) not in absent]
            completed = iter(await self.complete(field, shape, present) if present else ())
            if absent == {NoneType} and not shape.required:
                return [None if value is None else next(completed) for value in values]
            fill = partial(self.null_or_error, field, shape)
            return [fill(value) if type(value) in absent else next(completed) for value in values]
        if isinstance(shape, Selection):
            return await self.objects(field, shape, values)
        if isinstance(shape, Many):
            if kinds <= _SEQUENCES:
                return await self.lists(field, shape, values)
            return await self.complete(field, shape, attempt_each(partial(_as_list, field), values))
        if isinstance(shape, Leaf):
            return self.leaves(field, shape, values)
        return await self.abstract(field, shape, values)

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
        as_lists = self.plain or len(values) == 1
        lengths = list(map(len, values))
        self.budget.spend(total := sum(lengths))
        if not total:
            return [[] for _ in values] if as_lists else [()] * len(values)
        items = await self.complete(field, shape.item, list(chain.from_iterable(values)))
        lists = columns.regroup(list(items) if as_lists else tuple(items), lengths)
        if not (self.has_failed and has_errors(items)):
            return lists
        required = repeat(shape.item.required)
        return [
            assemble(zip(count(), each, required), list) if has_errors(each) else each
            for each in lists
        ]

    async def objects(self, field: Field, selection: Selection, values: Column) -> Column:
        if selection.type.is_type_of:
            info = info_for(self.executor, field)
            found = attempt_each(partial(_check_type, field, selection, info), values)
            return await self.rows_by_type(field, values, found)
        if selection.width is None or selection.width < 2 or not columns.has_repeats(values):
            return await self.rows(selection, values)
        objects, spread = columns.distinct(values)
        self.budget.spend((len(values) - len(objects)) * selection.width)
        return spread(await self.rows(selection, objects))

    async def abstract(self, field: Field, shape: Abstract, values: Column) -> Column:
        executor, info = self.executor, info_for(self.executor, field)
        resolve_type = shape.type.resolve_type or executor.type_resolver

        def selection_of(value: object) -> Selection:
            name = resolve_type(value, info, shape.type)
            found = executor.ensure_valid_runtime_type(name, shape.type, field.details, info, value)
            return _check_type(field, shape.selections[found], info, value)

        # Federation's union tells its members by their class, so one value can answer for all.
        if shape.type.name == "_Entity":
            examples = dict(zip(map(type, values), values, strict=True))
            by_class = dict(
                zip(examples, attempt_each(selection_of, examples.values()), strict=True)
            )
            found = list(map(by_class.__getitem__, map(type, values)))
        else:
            found = attempt_each(selection_of, values)
        return await self.rows_by_type(field, values, found)

    async def rows_by_type(self, field: Field, values: Column, found: Column) -> Column:
        """Completes each value by the selection found for it, or fails it with the error."""
        if type(found[0]) is Selection and found.count(found[0]) == len(found):
            return await self.rows(found[0], values)
        groups: dict[Selection, list[Any]] = defaultdict(list)
        for selection, value in zip(found, values, strict=True):
            if type(selection) is Selection:
                groups[selection].append(value)
        completed = await overlap(self.rows(*group) for group in groups.items())
        rows = dict(zip(groups, map(iter, completed), strict=True))
        return [
            next(rows[each]) if type(each) is Selection else self.fail(field, each)
            for each in found
        ]


@lru_cache(maxsize=1024)
def _is_null_or_error(kind: type) -> bool:
    return issubclass(kind, NoneType | UndefinedType | Exception)


def _as_list(field: Field, value: Any) -> list[Any]:
    if not is_iterable(value):
        raise GraphQLError(
            f"Expected Iterable, but did not find one for field '{field.coordinate}'."
        )
    return list(value)


def _check_type(
    field: Field, selection: Selection, info: GraphQLResolveInfo[Any], value: object
) -> Selection:
    is_type_of = selection.type.is_type_of
    if is_type_of and not is_type_of(value, info):
        raise invalid_return_type_error(selection.type, value, field.details)
    return selection


def _row_with_errors(selection: Selection, values: Column) -> WithErrors:
    keys, required = selection.keys, [field.shape.required for field in selection.fields]
    members = zip(keys, values, required, strict=False)
    return assemble(members, lambda kept: dict(zip(keys, kept, strict=True)))
