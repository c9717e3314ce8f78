"""Where this plugin is on, a pod tolerates the taint named after each extended resource it asks."""

from msgspec.structs import replace

from resolvers.model.gpu import NVIDIA_GPU
from resolvers.model.pod_resources import is_extended
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet, toleration_for
from resolvers.placement.rules.admission.verdict import (
    is_admitted_in,
)
from resolvers.placement.rules.rule import Rule


def _admit(pods: PodSet, cluster: ClusterState) -> PodSet:
    demand, gpu = pods.demand, pods.demand.gpu
    if not cluster.tolerates_extended_resources or pods.pod_id or is_admitted_in(demand, cluster):
        return pods
    names = {*demand.amounts, *gpu.share}
    if demand.resources:  # A request of zero counts too, and an overhead does not.
        names = {*gpu.share, *(n for each in demand.resources.containers for n in each.requests)}
    if gpu.resource or gpu.share:
        names.add(gpu.resource or NVIDIA_GPU)
    elif gpu.count:
        demand = replace(demand, tolerates_nodes_gpus=True)
    added = map(toleration_for, sorted(filter(is_extended, names)))
    return replace(pods, demand=demand.tolerating(added))


EXTENDED_RESOURCE_TOLERATION = Rule(lambda _pods, _cluster: None, admit=_admit)
