"""Turns a subscription into a stream of encoded responses."""

from collections.abc import AsyncGenerator
from inspect import isawaitable
from typing import Any

from graphql import ExecutionResult, subscribe

from gateway.operations.documents import Operation
from gateway.operations.engine import Engine, refuse_bad_variables
from gateway.operations.errors import Refusal, format_errors
from gateway.operations.request import Requester
from gateway.operations.responses import encode_result


class Live:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def events(
        self, operation: Operation, variables: dict[str, Any], requester: Requester
    ) -> AsyncGenerator[bytes, None]:
        """Makes an event only when the last has been taken, so a slow client builds no backlog."""
        schema, context = self._engine.schema, self._engine.context(requester)
        started: Any = subscribe(
            schema._schema,
            operation.document,
            context_value=context,
            variable_values=variables,
            operation_name=operation.name,
            executor_class=schema.execution_context_class,
        )
        results = await started if isawaitable(started) else started
        if isinstance(results, ExecutionResult):
            refuse_bad_variables(results, operation)
            raise Refusal(format_errors(results.errors or [], requester.request_id))
        try:
            async for result in results:
                yield encode_result(result, context)
                context.refresh()
        finally:
            await results.aclose()
