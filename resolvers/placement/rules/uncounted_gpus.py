"""A node whose cards cannot be counted takes no replica, although it may have whole ones free."""

from collections.abc import Callable, Sequence

from resolvers.model.accelerators import is_other_hardware
from resolvers.model.gpu import is_gpu_resource
from resolvers.model.node import Node
from resolvers.placement.blocker import listed
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, Rule


class _UncountedGpus(Check):
    def could_change_refusal(
        self, nodes: Sequence[Node], count_in: Callable[[ClusterState], int]
    ) -> str | None:
        names = [node.name for node in nodes if node.gpu_problem and _may_have_cards(node)]
        return f"the GPUs of {listed(names)}, which are not counted" if names else None


def _may_have_cards(node: Node) -> bool:
    if not node.usable or (node.gpu_layout and node.gpu_layout.whole_resource):
        return False
    offered = (name for name, amount in node.allocatable.items() if amount)
    return bool(node.devices) or any(
        is_gpu_resource(n) and not is_other_hardware(n) for n in offered
    )


def _prepare(pods: PodSet, _: ClusterState) -> Check | None:
    gpu = pods.demand.gpu
    return _UncountedGpus() if gpu.count and not gpu.resource else None


UNCOUNTED_GPUS = Rule(_prepare)
