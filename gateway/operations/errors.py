"""Gives every error a code, and masks those that were not written for callers."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

from graphql import GraphQLError, ValueNode

from gateway.execution import TooLarge, TooManyBytes
from gateway.telemetry import metrics
from gateway.telemetry.logs import access_log
from resolvers.core.errors import BadUserInput, FleetError, LimitExceeded

_log = logging.getLogger("fleetgraph.operations")

PARSE_FAILED = "GRAPHQL_PARSE_FAILED"
VALIDATION_FAILED = "GRAPHQL_VALIDATION_FAILED"
INTERNAL = "INTERNAL_SERVER_ERROR"
_STATUSES = {"UNAUTHENTICATED": 401, "FORBIDDEN": 403, "UPSTREAM_UNAVAILABLE": 503}

Formatted = dict[str, Any]


class RequestError(Exception):
    """The request was not executed. With no `status`, HTTP's media type decides on one."""

    def __init__(
        self,
        errors: list[Formatted],
        status: int | None = None,
        headers: Sequence[tuple[bytes, bytes]] = (),
    ) -> None:
        super().__init__(errors[0]["message"])
        self.errors = errors
        self.status = status
        self.headers = headers

    @classmethod
    def of(
        cls, error: FleetError, status: int | None = None, *, retry_after: int | None = None
    ) -> "RequestError":
        status = status or _STATUSES.get(error.code)
        headers = [(b"www-authenticate", b"Bearer")] if status == 401 else []
        if retry_after is not None:
            headers.append((b"retry-after", b"%d" % retry_after))
        return cls([coded(GraphQLError(str(error)), error.extensions)], status, headers)


def request_error_for(error: Exception, request_id: str) -> RequestError:
    """What a transport sends when anything at all is raised."""
    request_error = _as_request_error(error, request_id)
    code = request_error.errors[0]["extensions"]["code"]
    access_log.info("refused", extra={"code": code, "request_id": request_id})
    return request_error


def _as_request_error(error: Exception, request_id: str) -> RequestError:
    if isinstance(error, RequestError):
        return error
    if isinstance(error, FleetError):
        return RequestError.of(error, 400 if isinstance(error, BadUserInput) else None)
    return RequestError(format_errors([GraphQLError("", original_error=error)], request_id), 500)


def coded(error: GraphQLError, extensions: dict[str, Any], message: str | None = None) -> Formatted:
    metrics.errors.labels(extensions["code"]).inc()
    return {**error.formatted, "message": message or error.message, "extensions": extensions}


def format_errors(errors: Sequence[GraphQLError], request_id: str) -> list[Formatted]:
    """For errors raised while executing. One that recurs in thousands of rows is formatted once."""
    logged: set[type] = set()
    by_key: dict[object, Formatted] = {}
    recurring: Counter[str] = Counter()
    formatted = []
    for error in errors:
        key = (error.message, type(error.original_error), *(error.positions or ()))
        if (first := by_key.get(key)) is None or error.path is None:
            by_key[key] = _format(error, request_id, logged)
            formatted.append(by_key[key])
        else:
            formatted.append(first | {"path": error.path})
            recurring[first["extensions"]["code"]] += 1
    for code, count in recurring.items():
        metrics.errors.labels(code).inc(count)
    return formatted


def _format(error: GraphQLError, request_id: str, logged: set[type]) -> Formatted:
    cause = root_cause(error)
    if isinstance(cause, FleetError):
        return coded(error, cause.extensions)
    if isinstance(cause, TooLarge):
        setting = "answer_bytes" if isinstance(cause, TooManyBytes) else "cost"
        return coded(error, {"code": LimitExceeded.code}, f"{error.message} (limits.{setting})")
    # Such as a null variable given to an argument that takes none.
    if any(isinstance(node, ValueNode) for node in error.nodes or ()):
        return coded(error, {"code": BadUserInput.code})
    # One fault in a long list is one line in the log.
    if type(cause) not in logged:
        logged.add(type(cause))
        _log.error("internal error", exc_info=cause, extra={"path": error.path})
    message = f"Internal error. The gateway's log has the details, under {request_id}."
    return coded(error, {"code": INTERNAL, "requestId": request_id}, message)


def root_cause(error: Exception) -> Exception:
    while isinstance(error, GraphQLError) and error.original_error is not None:
        error = error.original_error
    return error
