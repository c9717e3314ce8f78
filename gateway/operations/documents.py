"""Parses, limits and validates each document once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from graphql import (
    DocumentNode,
    GraphQLError,
    GraphQLSchema,
    GraphQLSyntaxError,
    OperationDefinitionNode,
    parse,
    validate,
)
from msgspec import Struct

from gateway.bounded import BoundedCache
from gateway.execution import Executable
from gateway.operations.errors import PARSE_FAILED, VALIDATION_FAILED, RequestError, coded
from gateway.operations.hints import add_hint
from gateway.operations.inputs import format_request_errors
from gateway.operations.limits.cost import Cost
from gateway.operations.limits.shape import check_shape, over_limit
from gateway.operations.secrets import holds_secret, may_take_secret
from gateway.settings.limits import Limits
from resolvers.core.errors import BadUserInput
from resolvers.core.time_slice import TimeSlice

# A parsed document takes up to 200 bytes a character. The floor bounds the number of entries.
_CACHED_CHARACTERS = 250_000
_LEAST_WEIGHT = 250
# A longer document can take tens of milliseconds, so it is compiled in a thread.
_SHORT_DOCUMENT = 1_000
# Each validation error takes a millisecond, to suggest the name that was meant.
_MOST_ERRORS = 20


class Operation(Struct, frozen=True):
    document: DocumentNode
    name: str | None
    # "query", "mutation" or "subscription"
    kind: str
    cost: Cost
    executable: Executable
    # The text holds a secret, so it goes into no cache.
    is_private: bool = False

    @property
    def text(self) -> str:
        assert self.document.loc is not None
        return self.document.loc.source.body


Operations = dict[str | None, Operation]


class Documents:
    def __init__(self, schema: GraphQLSchema, limits: Limits) -> None:
        self._schema = schema
        self._limits = limits
        self._compiled: BoundedCache[str, Operations] = BoundedCache(_CACHED_CHARACTERS)
        # One thread: more would only take the interpreter from the event loop more often.
        self._thread = ThreadPoolExecutor(1, "documents")
        # An account has one document at a time in the thread's queue, so accounts take turns.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def operation(self, text: str, name: str | None, account: str = "") -> Operation:
        operations = self._compiled.get(text) or await self._load(text, account)
        if found := operations.get(name or None):
            return found
        problem = f"no operation named {name[:100]!r}" if name else "several operations"
        known = ", ".join(filter(None, operations))
        advice = f"set operationName to one of {known}" if known else "leave operationName out"
        raise RequestError.of(BadUserInput(f"The document has {problem}; {advice}."))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _load(self, text: str, account: str) -> Operations:
        if len(text) > (most := self._limits.document_length):
            advice = "Pass long values as variables."
            raise over_limit("The document has over {} characters", most, "document_length", advice)
        compiling = self._on_the_loop if len(text) <= _SHORT_DOCUMENT else self._in_the_thread
        operations = await compiling(text, account)
        if not any(each.is_private for each in operations.values()):
            self._compiled.put(text, operations, max(len(text), _LEAST_WEIGHT))
        return operations

    async def _on_the_loop(self, text: str, account: str) -> Operations:
        time_slice = TimeSlice(account)
        await time_slice.pause()
        try:
            return self._compile_once(text)
        finally:
            time_slice.finish()

    async def _in_the_thread(self, text: str, account: str) -> Operations:
        async with self._locks.setdefault(account, asyncio.Lock()):
            loop = asyncio.get_running_loop()
            return self._compiled.get(text) or await loop.run_in_executor(
                self._thread, self._compile_once, text
            )

    def _compile_once(self, text: str) -> Operations:
        """Requests that queued for one new document need not each compile it."""
        return self._compiled.peek(text) or self._compile(text)

    def _compile(self, text: str) -> Operations:
        try:
            document = self._parse(text)
            check_shape(document, self._limits)
            errors = validate(self._schema, document, max_errors=_MOST_ERRORS)
        except RecursionError:
            raise self._too_deep() from None
        if errors:
            for error in errors:
                add_hint(error, self._schema)
            raise RequestError(format_request_errors(errors, document))
        nodes = [node for node in document.definitions if isinstance(node, OperationDefinitionNode)]
        is_private = holds_secret(document)
        found = [self._operation(document, node, is_private) for node in nodes]
        named: Operations = {operation.name: operation for operation in found}
        return named | {None: found[0]} if len(found) == 1 else named

    def _parse(self, text: str) -> DocumentNode:
        most = self._limits.tokens
        try:
            return parse(
                text, max_lexical_tokens=most, max_comments=most, allow_empty_selection_sets=False
            )
        except GraphQLSyntaxError as error:
            if error.description.startswith("Document contains more than"):
                raise over_limit("The document has more than {} tokens", most, "tokens") from None
            if "nested too deeply" in error.description:
                raise self._too_deep() from None
            raise RequestError([coded(error, {"code": PARSE_FAILED})]) from None

    def _operation(
        self, document: DocumentNode, node: OperationDefinitionNode, is_private: bool
    ) -> Operation:
        kind = node.operation.value
        if self._schema.get_root_type(node.operation) is None:
            error = GraphQLError(f"The schema has no {kind}s.", node)
            raise RequestError([coded(error, {"code": VALIDATION_FAILED})])
        cost = Cost(self._schema, document, node, self._limits)
        executable = Executable(
            self._schema,
            document,
            node,
            is_private=is_private,
            takes_secret=may_take_secret(document),
        )
        name = node.name.value if node.name else None
        return Operation(document, name, kind, cost, executable, is_private)

    def _too_deep(self) -> Exception:
        return over_limit("The document nests more than {} deep", self._limits.depth, "depth")
