"""Encodes rows a few at a time: a very large answer in one piece would hold the event loop."""

from time import perf_counter
from typing import Any

from graphql import ExecutionResult
from msgspec import Raw, Struct, json

from gateway.execution.budget import Budget
from gateway.execution.columns import Column
from gateway.execution.field_errors import WithErrors

# About 20 ms of encoding.
MOST_VALUES_AT_ONCE = 250_000
# In a shorter list one row may be most of the answer.
FEWEST_ROWS_ENCODED_WHOLE = 16
_ROWS_AT_ONCE, _VALUES_A_STEP = 64, 10_000

_encode = json.Encoder().encode


class LargeResult(ExecutionResult):
    """Its rows are already JSON, of `size` bytes."""

    def __init__(self, data: Any, errors: Any, size: int) -> None:
        super().__init__(data, errors)
        self.size = size


async def encode_large(result: ExecutionResult, budget: Budget) -> LargeResult:
    """Raises TooManyBytes."""
    sizes: list[int] = []
    data = await _encode_rows(result.data, budget, sizes)
    return LargeResult(data, result.errors, sum(sizes))


async def encode_each(column: Column, budget: Budget, values: int) -> list[Any]:
    """Completed rows as JSON, except those with errors. Raises TooManyBytes.

    `values` is how many they hold together, at most.
    """
    step = _ROWS_AT_ONCE
    if values > MOST_VALUES_AT_ONCE:
        step = max(1, min(step, len(column) * _VALUES_A_STEP // values))
        if len(column) < FEWEST_ROWS_ENCODED_WHOLE:
            # Their parts are charged now, and again with the whole.
            budget.is_estimate = True
            column = [
                v if type(v) is WithErrors else await _encode_rows(v, budget, []) for v in column
            ]
    encoded: list[Any] = []
    for start in range(0, len(column), step):
        if perf_counter() > budget.time.pause_at:
            await budget.time.pause()
        part = column[start : start + step]
        encoded += (part := [v if type(v) is WithErrors else _encode(v) for v in part])
        budget.spend_bytes(sum(len(each) for each in part if type(each) is bytes))
    return encoded


async def _encode_rows(value: Any, budget: Budget, sizes: list[int]) -> Any:
    """The same answer, in which the rows of long lists are JSON, whose lengths go to `sizes`.

    It works in place, so that rows are freed one by one too.
    """
    if perf_counter() > budget.time.pause_at:
        await budget.time.pause()
    if isinstance(value, Struct):
        for name in value.__struct_fields__:
            setattr(value, name, await _encode_rows(getattr(value, name), budget, sizes))
    elif type(value) is dict:
        for key in value:
            value[key] = await _encode_rows(value[key], budget, sizes)
    elif type(value) is Raw:
        sizes.append(len(value))
    elif type(value) in (list, tuple) and set(map(type, value)) == {Raw}:
        sizes.append(sum(map(len, value)))
    elif type(value) in (list, tuple):
        value = value if type(value) is list else list(value)
        is_long = len(value) >= FEWEST_ROWS_ENCODED_WHOLE
        for index, item in enumerate(value):
            if is_long and isinstance(item, Struct):
                item = Raw(_encode(item))
                budget.spend_bytes(len(item))
            value[index] = await _encode_rows(item, budget, sizes)
    return value
