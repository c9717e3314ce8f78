"""The executor class that Strawberry and graphql-core call, and a direct way in."""

from collections.abc import Awaitable
from typing import Any, cast

import strawberry
from graphql import (
    DocumentNode,
    ExecutionResult,
    ListTypeNode,
    NamedTypeNode,
    NonNullTypeNode,
    OperationType,
    TypeNode,
    get_operation_ast,
    located_error,
)
from graphql.pyutils import is_async_iterable
from prometheus_client import Counter

from gateway.execution.budget import Budget, TooManyValues
from gateway.execution.eager import begin
from gateway.execution.plan import Selection, Unsupported, plan_for
from gateway.execution.run import Run
from schema.core.strawberry_internals import (
    StrawberryExecutor,
    graphql_schema,
    optimized_is_awaitable,
)

Outcome = ExecutionResult | Awaitable[ExecutionResult]

_fallbacks = Counter(
    "fleetgraph_executor_fallbacks",
    "Operations that the breadth-first executor left to the stock one.",
    ["reason"],
)


class StockExecutor(StrawberryExecutor):
    """Strawberry's own executor, held to a budget of values."""

    def __init__(
        self, *args: Any, max_values: int | None = None, max_bytes: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.max_values, self.max_bytes = max_values, max_bytes

    def execute_operation(self, serially: bool | None = None) -> Any:
        self.budget = Budget(self.max_values, None, None, may_pause=False)
        return super().execute_operation(serially)

    def execute_fields(  # type: ignore[no-untyped-def]
        self, parent_type, source_value, path, grouped_field_set, position_context
    ) -> Any:
        self.budget.spend(len(grouped_field_set))
        return super().execute_fields(
            parent_type, source_value, path, grouped_field_set, position_context
        )

    def build_response(self, data: dict[str, Any] | None) -> Any:
        is_write = self.operation.operation is OperationType.MUTATION
        if self.budget.spent > self.budget.limit and not is_write:
            return ExecutionResult(None, [located_error(TooManyValues(self.budget.limit))])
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
        budget = Budget(self.max_values, self.max_bytes, self.context_value, may_pause=may_pause)
        run = Run(self, budget, plain=self.plain)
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
    max_bytes: int | None = None,
    breadth_first: bool = True,
    plain: bool = False,
) -> Outcome:
    """Runs a validated document; a subscription's selection runs once, on `root` as its event.

    The result comes at once if nothing had to wait. An awaitable has already begun: await it next,
    in the same task. Unless `plain`, it is only for msgspec to encode: it may hold structs,
    tuples and finished JSON. `max_bytes` only ends a very large answer early, so whoever encodes
    the result checks its size too.
    """
    executor_class: type[StockExecutor] = StockExecutor
    if breadth_first:
        executor_class = BreadthFirstExecutor if plain else _EncodingExecutor
    representations = _representations(document, operation_name, variables) if variables else None
    if variables and representations:
        variables = variables | {name: [] for name in representations}
    executor = executor_class.build(
        graphql_schema(schema),
        document,
        root,
        context,
        variables,
        operation_name,
        is_awaitable=optimized_is_awaitable,  # type: ignore[arg-type]
        max_values=max_values,
        max_bytes=max_bytes,
    )
    if isinstance(executor, list):
        return ExecutionResult(None, executor)
    if representations:
        executor.variable_values.coerced.update(representations)
    return cast(Outcome, executor.execute_operation())


def _representations(
    document: DocumentNode, operation_name: str | None, variables: dict[str, Any]
) -> dict[str, list[Any]]:
    """Lists of objects given as federation's `[_Any!]!`.

    There is nothing to coerce in them, and graphql-core takes a third of a request to find so.
    """
    lists = {name: value for name, value in variables.items() if type(value) is list}
    operation = get_operation_ast(document, operation_name) if lists else None
    return {
        name: lists[name]
        for node in (operation.variable_definitions if operation else None) or ()
        if (name := node.variable.name.value) in lists
        and _is_list_of_any(node.type)
        and set(map(type, lists[name])) == {dict}
    }


def _is_list_of_any(node: TypeNode) -> bool:
    match node:
        case NonNullTypeNode(type=ListTypeNode(type=NonNullTypeNode(type=NamedTypeNode() as item))):
            return item.name.value == "_Any"
    return False
