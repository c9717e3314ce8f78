"""Encodes results."""

from typing import Any, cast

import msgspec
from graphql import ExecutionResult

from gateway.execution import LargeResult
from gateway.operations.errors import RequestError, format_errors
from gateway.operations.notices import unknown_cluster_notices
from resolvers.model.source import Source
from resolvers.runtime.context import Context

_encoder = msgspec.json.Encoder()
encode = _encoder.encode

_STEP_BYTES = 2**20
# A shorter answer is not worth a buffer of its own.
_LEAST_BUFFER_BYTES = 4 * _STEP_BYTES


async def buffer_for(result: LargeResult, context: Context) -> bytearray | None:
    """Memory for its response, taken in steps.

    A virtual machine can take 5 ms to supply each new megabyte, and encoding cannot pause.
    """
    if result.size < _LEAST_BUFFER_BYTES:
        return None
    buffer, step = bytearray(), bytes(_STEP_BYTES)
    while len(buffer) < result.size + _STEP_BYTES:
        buffer += step
        await context.pause()
    return buffer


def encode_result(
    result: ExecutionResult, context: Context, buffer: bytearray | None = None
) -> bytes:
    response: dict[str, Any] = {"data": result.data}
    if result.errors:
        response["errors"] = format_errors(result.errors, context.request_id)
    if degraded := context.degraded_sources:
        response["extensions"] = {"degradedSources": [_describe(source) for source in degraded]}
    if context.unknown_clusters:
        response.setdefault("extensions", {})["notices"] = unknown_cluster_notices(context)
    if buffer is None:
        return encode(response)
    _encoder.encode_into(response, buffer)
    return cast(bytes, buffer)  # Copying it would be the stall again.


def encode_request_error(error: RequestError) -> bytes:
    return encode({"errors": error.errors})


def _describe(source: Source) -> dict[str, object]:
    return {
        "id": source.id,
        "state": source.state,
        "observedAt": source.observed_at,
        "message": source.message,
    }
