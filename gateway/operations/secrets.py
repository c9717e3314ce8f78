"""Tells whether an operation is given a secret."""

from typing import Any

from graphql import (
    ArgumentNode,
    DocumentNode,
    VariableDefinitionNode,
    VariableNode,
    Visitor,
    visit,
)

_SECRET_ARGUMENT = "manifest"


def may_take_secret(document: DocumentNode) -> bool:
    return document.loc is None or _SECRET_ARGUMENT in document.loc.source.body


def holds_secret(document: DocumentNode) -> bool:
    """In its own text, rather than in a variable."""
    if not may_take_secret(document):
        return False
    found = _Secrets()
    visit(document, found)
    return found.has_literal or bool(found.variables & found.with_defaults)


class _Secrets(Visitor):
    def __init__(self) -> None:
        super().__init__()
        self.has_literal = False
        self.variables: set[str] = set()
        self.with_defaults: set[str] = set()

    def enter_argument(self, node: ArgumentNode, *_: Any) -> None:
        if node.name.value != _SECRET_ARGUMENT:
            return
        if isinstance(node.value, VariableNode):
            self.variables.add(node.value.name.value)
        else:
            self.has_literal = True

    def enter_variable_definition(self, node: VariableDefinitionNode, *_: Any) -> None:
        if node.default_value is not None:
            self.with_defaults.add(node.variable.name.value)
