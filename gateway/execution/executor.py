"""The executor class that Strawberry and graphql-core call, and a direct way in."""

from collections.abc import Awaitable
from typing import Any, cast

import strawberry
from graphql import DocumentNode, ExecutionResult, OperationType, located_error
from graphql.pyutils import is_async_iterable
from prometheus_client import Counter
from strawberry.execution import optimized_is_awaitable
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext

from gateway.execution.allowance import Allowance, TooManyValues
from gateway.execution.eager import begin
from gateway.execution.plan import Selection, Unsupported, plan_for
from gateway.execution.run import Run

Outcome = ExecutionResult | Awaitable[ExecutionResult]

_fallbacks = Counter(
    "fleetgraph_executor_fallbacks",
    "Operations that the breadth-first executor left to the stock one.",
    ["reason"],
)


class StockExecutor(StrawberryGraphQLCoreExecutionContext):
    """Strawberry's own executor, held to a budget of values."""

    def __init__(self, *args: Any, max_values: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_values = max_values

    def execute_operation(self, serially: bool | None = None) -> Any:
        self.allowance = Allowance(self.max_values, may_pause=False)
        return super().execute_operation(serially)

    def execute_fields(  # type: ignore[no-untyped-def]
        self, parent_type, source_value, path, grouped_field_set, position_context
    ) -> Any:
        self.allowance.spend(len(grouped_field_set))
        return super().execute_fields(
            parent_type, source_value, path, grouped_field_set, position_context
        )

    def build_response(self, data: dict[str, Any] | None) -> Any:
        is_write = self.operation.operation is OperationType.MUTATION
        if self.allowance.spent > self.allowance.limit and not is_write:
            return ExecutionResult(None, [located_error(TooManyValues(self.allowance.limit))])
        return super().build_response(data)


class BreadthFirstExecutor(StockExecutor):
    """For `strawberry.Schema(execution_context_class=...)`."""

    plain = True

    def execute_operation(self, serially: bool | None = None) -> Any:
        try:
            plan = self._plan()
        except Unsupported as reason:
            _fallbacks.labels(str(reason)).inc()
            return super().execute_operation(serially)
        # Both libraries' `execute_sync` replace this check, and their callers cannot wait.
        may_pause = self.is_async_iterable is is_async_iterable
        run = Run(self, Allowance(self.max_values, may_pause=may_pause), plain=self.plain)
        is_write = self.operation.operation is OperationType.MUTATION
        return begin(run.mutation(plan) if is_write else run.query(plan))

    def _plan(self) -> Selection:
        if self.middleware_manager and self.middleware_manager.middlewares:
            raise Unsupported("middleware")
        if self.abort_signal or self.hooks or not self.error_propagation:
            raise Unsupported("execution_options")
        return plan_for(self)


class _EncodingExecutor(BreadthFirstExecutor):
    plain = False


def execute(
    schema: strawberry.Schema,
    document: DocumentNode,
    *,
    context: object = None,
    variables: dict[str, Any] | None = None,
    operation_name: str | None = None,
    root: object = None,
    max_values: int | None = None,
    breadth_first: bool = True,
    plain: bool = False,
) -> Outcome:
    """Runs a validated document; a subscription's selection runs once, on `root` as its event.

    The result comes at once if nothing had to wait. An awaitable has already begun: await it next,
    in the same task. Unless `plain`, it is only for msgspec to encode: it may hold structs,
    tuples and finished JSON.
    """
    executor_class: type[StockExecutor] = StockExecutor
    if breadth_first:
        executor_class = BreadthFirstExecutor if plain else _EncodingExecutor
    executor = executor_class.build(
        schema._schema,
        document,
        root,
        context,
        variables,
        operation_name,
        is_awaitable=optimized_is_awaitable,  # type: ignore[arg-type]
        max_values=max_values,
    )
    if isinstance(executor, list):
        return ExecutionResult(None, executor)
    return cast(Outcome, executor.execute_operation())
