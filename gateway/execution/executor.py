"""The way in: coerces an operation's variables, finds its plan, and starts a run."""

from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple, cast

from graphql import (
    DocumentNode,
    ExecutionResult,
    GraphQLSchema,
    OperationDefinitionNode,
    OperationType,
    located_error,
)
from graphql.execution import Executor
from prometheus_client import Counter

from gateway.bounded import BoundedCache
from gateway.execution.budget import Budget, TooLarge
from gateway.execution.plan import Selection, Unsupported
from gateway.execution.planner import plan_operation
from gateway.execution.resolution import Context, Inputs
from gateway.execution.row_store import RowStore
from gateway.execution.run import Run
from gateway.execution.stock import StockExecutor
from gateway.execution.variables import Coerced, Variables
from resolvers.core.eager import begin
from schema.core.strawberry_internals import optimized_is_awaitable

# With the data at hand a run is one synchronous call, which gives the result. An awaitable has
# already begun: await it next, in the same task. The data is only for msgspec to encode: it may
# hold structs, tuples and finished JSON.
Outcome = ExecutionResult | Awaitable[ExecutionResult]
# Runs an operation on a root value, which for a subscription is one event.
Bound = Callable[[Context, object], Outcome]

MAX_PLANS = 256

_plans: BoundedCache[object, Selection] = BoundedCache(MAX_PLANS)
_fallbacks = Counter(
    "fleetgraph_executor_fallbacks",
    "Operations that the breadth-first executor left to the stock one.",
    ["reason"],
)


class Options(NamedTuple):
    breadth_first: bool = True
    max_values: float = inf
    # It only ends a very large answer early, so whoever encodes the result checks its size too.
    max_bytes: float = inf
    store: RowStore | None = None


class Executable:
    """One operation of a validated document. Nothing of a private one outlives it.

    The variables of one that takes a secret, or that writes, do not outlive their request.
    """

    def __init__(
        self,
        schema: GraphQLSchema,
        document: DocumentNode,
        node: OperationDefinitionNode,
        *,
        is_private: bool = False,
        takes_secret: bool = False,
    ) -> None:
        self._schema, self._document, self._is_private = schema, document, is_private
        self._name = node.name.value if node.name else None
        self._is_write = node.operation is OperationType.MUTATION
        self._variables = Variables(
            schema, node, may_be_kept=not (is_private or takes_secret or self._is_write)
        )

    def bind(self, variables: dict[str, Any], options: Options) -> Bound:
        """Coerces the variables, for any number of runs."""
        coerced = self._variables.coerce(variables) if options.breadth_first else None
        return partial(self._run, variables, coerced, options)

    def _run(
        self,
        variables: dict[str, Any],
        coerced: Coerced | None,
        options: Options,
        context: Context,
        root: object,
    ) -> Outcome:
        stock = partial(self._stock, context, variables, options, root)
        if coerced is None:
            return _run_stock(stock())
        inputs = Inputs(context, coerced, root, stock)
        try:
            plan = self._plan(inputs)
        except Unsupported as reason:
            _fallbacks.labels(str(reason)).inc()
            return _run_stock(stock())
        if self._is_write:
            return begin(_new_run(inputs, options, None).mutation(plan))
        return begin(_query(plan, inputs, options, None if self._is_private else options.store))

    def _plan(self, inputs: Inputs) -> Selection:
        """Only Boolean variables can change it, through @skip and @include."""
        key = self, inputs.variables.switches
        if (plan := _plans.get(key)) is None:
            plan = plan_operation(inputs.executor)
            if not self._is_private:
                _plans.put(key, plan)
        return plan

    def _stock(
        self, context: Context, variables: dict[str, Any], options: Options, root: object
    ) -> Any:
        """An executor, or the errors in the variables."""
        return StockExecutor.build(
            self._schema,
            self._document,
            root,
            context,
            variables,
            self._name,
            is_awaitable=optimized_is_awaitable,  # type: ignore[arg-type]
            max_values=options.max_values,
        )


def _run_stock(built: Executor[Any] | list[Any]) -> Outcome:
    if isinstance(built, list):
        return ExecutionResult(None, built)
    return cast(Outcome, built.execute_operation())


def _new_run(inputs: Inputs, options: Options, store: RowStore | None) -> Run:
    budget = Budget(options.max_values, options.max_bytes, inputs.context.time_slice)
    return Run(inputs, budget, store)


async def _query(
    plan: Selection,
    inputs: Inputs,
    options: Options,
    store: RowStore | None,
    is_retry: bool = False,
) -> ExecutionResult:
    run = _new_run(inputs, options, store)
    try:
        return await run.query(plan, is_retry)
    except TooLarge as error:
        if not run.budget.is_estimate:
            # Its traceback would keep the rows until the next garbage collection.
            return ExecutionResult(None, [located_error(error.with_traceback(None))])
    # Stored rows are charged a little more than they hold, so only a run without them can tell.
    return await _query(plan, inputs, options, None, is_retry=True)
