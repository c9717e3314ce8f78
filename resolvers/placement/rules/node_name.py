"""A pod that names its node skips the scheduler, and only the kubelet can refuse it."""

from collections.abc import Sequence

from resolvers.model.node import Node
from resolvers.placement.blocker import Blocker, BlockerKind
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)

_ANOTHER: list[Obstacle] = [(RejectionReason.NODE_SELECTOR, "nodeName", None)]


class _NodeName(Check):
    selects_nodes = True

    def __init__(self, name: str) -> None:
        self._name = name

    def room(self, node: Node) -> Room:
        return UNLIMITED if node.bound_name == self._name else _ANOTHER

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        message = f"It names the node {self._name}, which is not here. Remove its nodeName."
        return Blocker(BlockerKind.NO_MATCHING_NODE, subject, message)


NODE_NAME = Rule(lambda pods, _: _NodeName(name) if (name := pods.demand.node_name) else None)
