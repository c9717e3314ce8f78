"""Encodes a very large answer row by row, since in one piece it would hold the event loop."""

from time import perf_counter
from typing import Any

from msgspec import Raw, Struct, json

from gateway.execution.allowance import Allowance

# About 20 ms of encoding.
MOST_VALUES_AT_ONCE = 250_000

_encode = json.Encoder().encode


async def encode_rows(value: Any, allowance: Allowance) -> Any:
    """The same answer, in which each struct in a list is already JSON."""
    if perf_counter() > allowance.pause_at:
        await allowance.pause()
    if type(value) is dict:
        return {key: await encode_rows(each, allowance) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [await encode_rows(_encoded(each), allowance) for each in value]
    return value


def _encoded(item: object) -> object:
    return Raw(_encode(item)) if isinstance(item, Struct) else item
