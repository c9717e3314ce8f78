"""Encodes results."""

from typing import Any

import msgspec
from graphql import ExecutionResult

from gateway.operations.errors import Refusal, format_errors
from resolvers.context import Context
from resolvers.fleet.source import Source

encode = msgspec.json.Encoder().encode


def encode_result(result: ExecutionResult, context: Context) -> bytes:
    response: dict[str, Any] = {"data": result.data}
    if result.errors:
        response["errors"] = format_errors(result.errors, context.request_id)
    if degraded := context.degraded_sources:
        response["extensions"] = {"degradedSources": [_describe(source) for source in degraded]}
    return encode(response)


def encode_refusal(refusal: Refusal) -> bytes:
    return encode({"errors": refusal.errors})


def _describe(source: Source) -> dict[str, object]:
    return {
        "id": source.id,
        "state": source.state,
        "observedAt": source.observed_at,
        "message": source.message,
    }
