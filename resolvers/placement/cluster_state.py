"""One cluster as the rules see it: its real objects, or those after a supposed change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.selector import Selector

Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True)
class ClusterState:
    id: str
    # All of them, whichever are asked about, with their pods known.
    nodes: Mapping[str, Node]
    # Gives the records of any mirrored kind, by key. None while they are unknown.
    mirrored: Callable[[Any], Mapping[str, Any] | None]
    # Bound pods with anti-affinity, in groups that have the same namespace and terms.
    anti_affine_pods: Sequence[Sequence[Pod]] = ()
    # By the node that is kept for them.
    nominated_pods: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    koordinator_scheduler: str | None = None
    has_koordinator: bool = False
    _by_label: dict[str, Mapping[str, list[Pod]]] = field(default_factory=dict, init=False)

    def records(self, record_type: type[Record]) -> Mapping[str, Record] | None:
        return self.mirrored(record_type)

    def bound_pods(self) -> Iterator[Pod]:
        return (pod for node in self.nodes.values() for pod in node.pods or ())

    def pods_matching(self, selector: Selector | None) -> list[Pod]:
        """Bound ones, of every namespace."""
        if selector is None:
            return []
        pods: Iterable[Pod] = self.bound_pods()
        if first := next((each for each in selector.requirements if each.operator == "In"), None):
            by_value = self._labelled(first.key)
            pods = [pod for value in set(first.values) for pod in by_value.get(value, ())]
        return [pod for pod in pods if selector.matches(pod.labels)]

    def with_nodes(self, changed: Iterable[Node]) -> "ClusterState":
        """These take the place of those with their names."""
        nodes = {node.name: node for node in changed}
        kept = ([p for p in group if p.node_name not in nodes] for group in self.anti_affine_pods)
        pods = (pod for node in nodes.values() for pod in node.pods or ())
        groups = [*filter(None, kept), *([p] for p in pods if p.constraints.pod_anti_affinity)]
        return replace(self, nodes={**self.nodes, **nodes}, anti_affine_pods=groups)

    def with_records(
        self, record_type: type[Record], records: Mapping[str, Record] | None
    ) -> "ClusterState":
        """These take the place of all of that type."""
        return replace(self, mirrored=lambda t: records if t is record_type else self.mirrored(t))

    def _labelled(self, key: str) -> Mapping[str, list[Pod]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(list)
            for node in self.nodes.values():
                for pod in node.pods or ():
                    if key in pod.labels:
                        by_value[pod.labels[key]].append(pod)
        return self._by_label[key]
