"""Encodes results."""

from typing import Any, cast

import msgspec
from graphql import ExecutionResult

from gateway.execution import LargeResult
from gateway.operations.errors import RequestError, format_errors
from gateway.operations.notices import unknown_cluster_notices
from resolvers.model.source import Source
from resolvers.runtime.context import Context

encode = msgspec.json.Encoder().encode


def encode_result(result: ExecutionResult, context: Context) -> bytes:
    return encode(_with_the_rest({"data": result.data}, result, context))


async def encode_large_result(result: LargeResult, context: Context) -> bytes:
    """It uses the result up."""
    response = bytearray(b'{"data":')
    await result.move_data(response, context.time_slice)
    rest = _with_the_rest({}, result, context)
    response += b"," + encode(rest)[1:] if rest else b"}"
    return cast(bytes, response)  # A copy would hold the event loop after all.


def _with_the_rest(
    response: dict[str, Any], result: ExecutionResult, context: Context
) -> dict[str, Any]:
    if result.errors:
        response["errors"] = format_errors(result.errors, context.request_id)
    if degraded := context.degraded_sources:
        response["extensions"] = {"degradedSources": [_describe(source) for source in degraded]}
    if context.unknown_clusters:
        response.setdefault("extensions", {})["notices"] = unknown_cluster_notices(context)
    return response


def encode_request_error(error: RequestError) -> bytes:
    return encode({"errors": error.errors})


def _describe(source: Source) -> dict[str, object]:
    return {
        "id": source.id,
        "state": source.state,
        "observedAt": source.observed_at,
        "message": source.message,
    }
