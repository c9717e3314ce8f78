"""A pod runs only on nodes that have the labels that it selects."""

from collections.abc import Sequence

from resolvers.model.node import Node
from resolvers.model.selector import Selector
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, ClusterObjects, Rule


class _NodeSelector(Check):
    def __init__(self, selector: Selector) -> None:
        self._matches = selector.matches

    def candidates(self, nodes: Sequence[Node]) -> Sequence[Node]:
        return [node for node in nodes if self._matches(node.labels)]


def _prepare(pods: PodSet, _: ClusterObjects) -> Check | None:
    selector = pods.demand.node_selector
    return _NodeSelector(selector) if selector.requirements else None


NODE_SELECTOR = Rule(_prepare, ("nodeSelector",), selects_daemon_nodes=True)
