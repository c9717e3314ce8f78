"""Encodes rows a few at a time: a very large answer in one piece would hold the event loop."""

from time import perf_counter
from typing import Any

from graphql import ExecutionResult
from msgspec import Raw, Struct, json, structs

from gateway.execution.budget import Budget
from gateway.execution.columns import Column
from gateway.execution.field_errors import WithErrors
from resolvers.core.time_slice import TimeSlice

# About 20 ms of encoding.
MOST_VALUES_AT_ONCE = 250_000
# A virtual machine can take 5 ms to supply each new megabyte.
MOST_BYTES_AT_ONCE = 4 * 2**20
# In a shorter list one row may be most of the answer.
FEWEST_ROWS_ENCODED_WHOLE = 16
_ROWS_AT_ONCE, _VALUES_A_STEP, _BYTES_A_STEP = 64, 10_000, 2**20

_encode = json.Encoder().encode


class LargeResult(ExecutionResult):
    """Even joining its encoded rows would hold the event loop."""

    async def move_data(self, out: bytearray, time: TimeSlice) -> None:
        """Appends the data as JSON, and frees each row once it is there."""
        await _move(self.data, out, time)


async def _move(value: Any, out: bytearray, time: TimeSlice) -> None:
    if isinstance(value, Struct):
        value = dict(zip(value.__struct_encode_fields__, structs.astuple(value), strict=True))
    if type(value) is dict and value:
        for at, key in enumerate(value):
            out += (b"," if at else b"{") + _encode(key) + b":"
            await _move(value[key], out, time)
        out += b"}"
    elif type(value) in (list, tuple) and value:
        value = value if type(value) is list else list(value)
        for at in range(len(value)):
            out += b"," if at else b"["
            await _move(value[at], out, time)
            value[at] = None
        out += b"]"
    else:
        out += _encode(value)
        await time.pause()


async def encode_each(column: Column, budget: Budget, values: int) -> list[Any]:
    """Completed rows as JSON, except those with errors. Raises TooManyBytes.

    `values` is how many they hold together, at most.
    """
    most = _ROWS_AT_ONCE
    if values > MOST_VALUES_AT_ONCE:
        most = min(most, len(column) * _VALUES_A_STEP // values)
        if len(column) < FEWEST_ROWS_ENCODED_WHOLE:
            # Their parts are charged now, and again with the whole.
            budget.is_estimate = True
            column = [v if type(v) is WithErrors else await encode_rows(v, budget) for v in column]
    encoded: list[Any] = []
    # Few values can be long, so a step's size follows from the bytes of the last.
    step = 1
    while (start := len(encoded)) < len(column):
        if perf_counter() > budget.time.pause_at:
            await budget.time.pause()
        part = column[start : start + step]
        encoded += (part := [v if type(v) is WithErrors else _encode(v) for v in part])
        budget.spend_bytes(size := sum(len(each) for each in part if type(each) is bytes))
        step = max(1, min(most, len(part) * _BYTES_A_STEP // (size + 1)))
    return encoded


async def encode_rows(value: Any, budget: Budget) -> Any:
    """The same answer, in which the rows of long lists are already JSON.

    It works in place, so that rows are freed one by one too. Raises TooManyBytes.
    """
    if perf_counter() > budget.time.pause_at:
        await budget.time.pause()
    if isinstance(value, Struct):
        for name in value.__struct_fields__:
            setattr(value, name, await encode_rows(getattr(value, name), budget))
    elif type(value) is dict:
        for key in value:
            value[key] = await encode_rows(value[key], budget)
    elif type(value) in (list, tuple) and set(map(type, value)) != {Raw}:
        value = value if type(value) is list else list(value)
        is_long = len(value) >= FEWEST_ROWS_ENCODED_WHOLE
        for index, item in enumerate(value):
            if is_long and isinstance(item, Struct):
                item = Raw(_encode(item))
                budget.spend_bytes(len(item))
            value[index] = await encode_rows(item, budget)
    return value
