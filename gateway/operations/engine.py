"""Runs a validated operation on the schema."""

from collections.abc import Awaitable
from typing import Any

from graphql import ExecutionResult
from strawberry import Schema

from gateway.execution import execute
from gateway.operations.documents import Operation
from gateway.operations.errors import RequestError
from gateway.operations.inputs import format_request_errors
from gateway.operations.request import Requester
from gateway.settings import Settings
from resolvers.runtime.context import Context
from resolvers.runtime.fleet import Fleet
from schema.core.strawberry_internals import graphql_schema


class Engine:
    def __init__(self, schema: Schema, fleet: Fleet, settings: Settings) -> None:
        self.schema = schema
        self.graphql_schema = graphql_schema(schema)
        self.fleet = fleet
        self._max_values = settings.limits.cost
        self._breadth_first = settings.execution.breadth_first

    def context(self, requester: Requester) -> Context:
        return Context(self.fleet, requester.caller, requester.request_id)

    def run(
        self, operation: Operation, variables: dict[str, Any], context: Context, root: object = None
    ) -> ExecutionResult | Awaitable[ExecutionResult]:
        """An awaitable has already begun: await it at once, in the same task."""
        return execute(
            self.schema,
            operation.document,
            context=context,
            variables=variables,
            operation_name=operation.name,
            root=root,
            max_values=self._max_values,
            breadth_first=self._breadth_first,
        )


def refuse_bad_variables(result: ExecutionResult, operation: Operation) -> None:
    """Nothing ran in that case, and the response must then have no `data`."""
    if result.data is None and result.errors and _is_about_variables(result):
        raise RequestError(format_request_errors(result.errors, operation.document))


def _is_about_variables(result: ExecutionResult) -> bool:
    first = (result.errors or [])[0]
    return first.path is None and first.message.startswith("Variable ")
