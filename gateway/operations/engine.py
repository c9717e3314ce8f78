"""Runs a validated operation on the schema."""

import asyncio
from typing import Any

from graphql import ExecutionResult, located_error
from strawberry import Schema

from gateway.execution import Bound, LargeResult, Options, RowStore, TooLarge, TooManyBytes
from gateway.operations.documents import Operation
from gateway.operations.errors import RequestError
from gateway.operations.inputs import format_request_errors
from gateway.operations.request import Requester
from gateway.operations.responses import encode_large_result, encode_result
from gateway.settings import Settings
from resolvers.runtime.context import Context
from resolvers.runtime.fleet import Fleet
from schema.core.strawberry_internals import graphql_schema
from schema.root import FleetSchema

_FORGET_ROWS_SECONDS = 120


class Engine:
    def __init__(self, schema: Schema, fleet: Fleet, settings: Settings) -> None:
        self.graphql_schema = graphql_schema(schema)
        self.fleet = fleet
        self.limits = settings.limits
        execution = settings.execution
        self._store = RowStore(execution.stored_row_bytes)
        self._options = Options(
            breadth_first=execution.breadth_first and isinstance(schema, FleetSchema),
            max_values=self.limits.cost,
            max_bytes=self.limits.answer_bytes,
            store=self._store if execution.reuse_rows else None,
        )

    def context(self, operation: Operation, by: Requester) -> Context:
        return Context(self.fleet, by.caller, by.request_id, by.account_for(operation.kind))

    def bind(self, operation: Operation, variables: dict[str, Any]) -> Bound:
        return operation.executable.bind(variables, self._options)

    async def forget_rows(self) -> None:
        """A stored row keeps its records, which the fleet may have replaced long ago."""
        while True:
            await asyncio.sleep(_FORGET_ROWS_SECONDS)
            self._store.clear()

    async def encode(
        self, operation: Operation, result: ExecutionResult, context: Context
    ) -> bytes:
        """If the response is too long, an error takes its place, in `result` too."""
        if operation.kind == "mutation":
            _say_that_it_ran(result)
        if type(result) is LargeResult:
            response = await encode_large_result(result, context)
        else:
            response = encode_result(result, context)
        if len(response) > (most := self.limits.answer_bytes):
            result.data, result.errors = None, [located_error(TooManyBytes(most))]
            if operation.kind == "mutation":
                _say_that_it_ran(result)
            return encode_result(result, context)
        return response


def _say_that_it_ran(result: ExecutionResult) -> None:
    """Any other LIMIT_EXCEEDED means that nothing was written, and invites a retry."""
    for error in result.errors or ():
        if isinstance(error.original_error, TooLarge):
            error.message += " The mutation itself has run: read the state before you repeat it."


def refuse_bad_variables(result: ExecutionResult, operation: Operation) -> None:
    """Nothing ran in that case, and the response must then have no `data`."""
    if result.data is None and result.errors and _is_about_variables(result):
        raise RequestError(format_request_errors(result.errors, operation.document))


def _is_about_variables(result: ExecutionResult) -> bool:
    first = (result.errors or [])[0]
    return first.path is None and first.message.startswith("Variable ")
