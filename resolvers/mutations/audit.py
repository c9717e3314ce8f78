"""One log record for each attempt to write, refused ones too."""

import json
import logging

from resolvers.core.errors import FleetError
from resolvers.mutations.outcome import Outcome
from resolvers.mutations.request import Request
from resolvers.runtime.context import Context

_log = logging.getLogger("fleetgraph.audit")
# An audit trail should not vanish with a quieter log level for the rest.
_log.setLevel(logging.INFO)
_LONGEST_ARGUMENTS = 4000


def audit(
    context: Context,
    request: Request,
    ending: Outcome | BaseException,
    *,
    replayed: bool,
    seconds: float,
) -> None:
    outcome, reason = _summarise(ending)
    caller, mutation, target = context.caller.name, request.declaration.name, request.target[:300]
    fields = {
        "caller": caller,
        "request_id": context.request_id,
        "mutation": mutation,
        "target": target,
        "arguments": _bounded(request.arguments),
        "dry_run": request.dry_run,
        "replayed": replayed,
        "outcome": outcome,
        "reason": reason,
        "ids": list(ending.ids) if isinstance(ending, Outcome) else [],
        "seconds": round(seconds, 3),
    }
    _log.info("%r: %s %r: %s", caller, mutation, target, outcome, extra=fields)


def _summarise(ending: Outcome | BaseException) -> tuple[str, str | None]:
    if isinstance(ending, FleetError):
        return ending.code, str(ending)
    if isinstance(ending, BaseException):
        return "INTERNAL_SERVER_ERROR", type(ending).__name__
    if ending.user_errors:
        return ending.user_errors[0].code.value, ending.user_errors[0].message
    return "OK", None


def _bounded(arguments: object) -> object:
    text = json.dumps(arguments)
    return arguments if len(text) <= _LONGEST_ARGUMENTS else text[:_LONGEST_ARGUMENTS] + "..."
