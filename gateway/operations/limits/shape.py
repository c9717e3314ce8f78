"""Limits on a document's shape, checked before validation, which is quadratic in places.

The walk expands fragments, and stops at the limit on fields: its own time is bounded too.
"""

from collections import Counter

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionSetNode,
    TokenKind,
)

from gateway.settings.limits import Limits
from resolvers.core.errors import LimitExceeded

_Path = tuple[str, ...]


def over_limit(what: str, limit: float, setting: str, advice: str = "") -> LimitExceeded:
    """`what` has a {} for the limit."""
    return LimitExceeded(f"{what.format(f'{limit:,}')} (limits.{setting}). {advice}".rstrip())


def fragments_of(document: DocumentNode) -> dict[str, FragmentDefinitionNode]:
    return {
        node.name.value: node
        for node in document.definitions
        if isinstance(node, FragmentDefinitionNode)
    }


def check_shape(document: DocumentNode, limits: Limits) -> None:
    _check_names(document, limits.name_length)
    walk = _Walk(fragments_of(document), limits)
    for index, node in enumerate(document.definitions):
        if isinstance(node, OperationDefinitionNode):
            walk.visit(node.selection_set, (str(index),), ())
    # Validation reads unused fragments too.
    for index, node in enumerate(document.definitions):
        if isinstance(node, FragmentDefinitionNode) and id(node) not in walk.expanded:
            walk.visit(node.selection_set, (str(index),), (node.name.value,))


def _check_names(document: DocumentNode, longest: int) -> None:
    token = document.loc.start_token if document.loc else None
    while token is not None:
        if token.kind is TokenKind.NAME and token.end - token.start > longest:
            raise over_limit("A name is longer than {} characters", longest, "name_length")
        token = token.next


class _Walk:
    def __init__(self, fragments: dict[str, FragmentDefinitionNode], limits: Limits) -> None:
        self._fragments = fragments
        self._limits = limits
        self._occurrences: Counter[_Path] = Counter()
        self._fields = self._aliases = self._repeats = 0
        self.expanded: set[int] = set()

    def visit(self, selections: SelectionSetNode, path: _Path, within: _Path) -> None:
        """`path` holds the response keys so far, and `within` the enclosing fragments."""
        if max(len(path), len(within)) > self._limits.depth:
            raise over_limit("The document nests more than {} deep", self._limits.depth, "depth")
        for node in selections.selections:
            if isinstance(node, FieldNode):
                self._field(node, path, within)
            elif isinstance(node, InlineFragmentNode):
                self._count(None)
                self.visit(node.selection_set, path, (*within, ""))
            elif isinstance(node, FragmentSpreadNode):
                self._spread(node.name.value, path, within)

    def _field(self, node: FieldNode, path: _Path, within: _Path) -> None:
        self._aliases += node.alias is not None
        if self._aliases > self._limits.aliases:
            raise over_limit(
                "The document expands to more than {} aliases", self._limits.aliases, "aliases"
            )
        path = (*path, (node.alias or node.name).value)
        self._count(path)
        if node.selection_set:
            self.visit(node.selection_set, path, within)

    def _spread(self, name: str, path: _Path, within: _Path) -> None:
        self._count((*path, "..."))
        # Unknown and cyclic fragments are for validation to report.
        if (fragment := self._fragments.get(name)) and name not in within:
            self.expanded.add(id(fragment))
            self.visit(fragment.selection_set, path, (*within, name))

    def _count(self, place: _Path | None) -> None:
        limits = self._limits
        self._fields += 1
        if self._fields > limits.fields:
            raise over_limit("The document expands to more than {} fields", limits.fields, "fields")
        if place is None:
            return
        # Validation compares each selection with every earlier one in the same place.
        self._repeats += self._occurrences[place]
        self._occurrences[place] += 1
        if self._repeats > limits.repeats:
            raise over_limit(
                "The document has more than {} pairs of repeated selections",
                limits.repeats,
                "repeats",
            )
