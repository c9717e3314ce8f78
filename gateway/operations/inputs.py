"""Reports a wrong value, whether literal or variable, under the name of its argument."""

from typing import Any

from graphql import (
    ArgumentNode,
    DocumentNode,
    GraphQLError,
    Node,
    ObjectFieldNode,
    ObjectValueNode,
    ValueNode,
    VariableDefinitionNode,
    VariableNode,
    Visitor,
    visit,
)

from gateway.operations.errors import VALIDATION_FAILED, Formatted, coded, root_cause
from resolvers.core.errors import BadUserInput


def format_request_errors(errors: list[GraphQLError], document: DocumentNode) -> list[Formatted]:
    """For errors of validation and of coercing variables."""
    arguments = _Arguments()
    visit(document, arguments)
    return [_format(error, arguments) for error in errors]


def _format(error: GraphQLError, arguments: "_Arguments") -> Formatted:
    node = error.nodes[0] if error.nodes and len(error.nodes) == 1 else None
    if isinstance(node, VariableDefinitionNode) and " has invalid " in error.message:
        argument = arguments.by_variable.get(node.variable.name.value)
    elif isinstance(node, ValueNode) and not isinstance(node, VariableNode | ObjectValueNode):
        argument = arguments.by_value.get(id(node))
    else:
        return coded(error, {"code": VALIDATION_FAILED})
    message = _without_wrapping(error)
    if argument is not None:
        message = f"Argument '{argument}': {message}"
    return coded(error, {"code": BadUserInput.code}, message)


def _without_wrapping(error: GraphQLError) -> str:
    """A scalar's own explanation says more than the sentence that graphql-core puts around it."""
    cause = root_cause(error)
    if not isinstance(cause, ValueError | BadUserInput):
        return error.message
    return error.message.partition("Expected value of type")[0] + str(cause)


class _Arguments(Visitor):
    """Finds each value's argument path, such as `filter.minFreeCpu`."""

    def __init__(self) -> None:
        super().__init__()
        self.by_value: dict[int, str] = {}
        self.by_variable: dict[str, str] = {}

    def enter(self, node: Node, _key: Any, parent: Any, _path: Any, ancestors: list[Any]) -> None:
        if not isinstance(node, ValueNode):
            return
        holders = (n for n in (*ancestors, parent) if isinstance(n, ArgumentNode | ObjectFieldNode))
        if name := ".".join(holder.name.value for holder in holders):
            self.by_value[id(node)] = name
            if isinstance(node, VariableNode):
                self.by_variable.setdefault(node.name.value, name)
