"""Another scheduler may have other rules than kube-scheduler's, or not be running at all."""

from resolvers.model.constraints import DEFAULT_SCHEDULER
from resolvers.model.gpu import GpuSharing
from resolvers.placement.blocker import Blocker, BlockerKind
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, Rule

# These are kube-scheduler, with another profile or with an extender that we model.
_HAMI, _GKE = "hami-scheduler", "gke.io/optimize-utilization-scheduler"


class _OtherScheduler(Check):
    def __init__(self, name: str, is_in_use: bool) -> None:
        self.unchecked = [f"the scheduler {name}"]
        advice = (
            "Its queues and other rules are not checked; see the pod's events."
            if is_in_use
            else "No pod here was bound by it. Install it, or remove schedulerName."
        )
        message = f"Only the scheduler {name} binds it. {advice}"
        self.blockers = [Blocker(BlockerKind.OTHER_SCHEDULER, name, message)]


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    name = pods.demand.constraints.scheduler_name
    if name == DEFAULT_SCHEDULER or pods.are_reservations or _is_installed(name, cluster):
        return None
    is_in_use = any(pod.constraints.scheduler_name == name for pod in cluster.bound_pods())
    is_modelled = name in (_HAMI, _GKE, cluster.koordinator_scheduler)
    return None if is_modelled and is_in_use else _OtherScheduler(name, is_in_use)


def _is_installed(name: str, cluster: ClusterState) -> bool:
    nodes = cluster.nodes.values()
    if name == _HAMI:
        return any(node.gpu and node.gpu.sharing is GpuSharing.HAMI for node in nodes)
    if name == _GKE:
        return any("cloud.google.com/gke-nodepool" in node.labels for node in nodes)
    return name == cluster.koordinator_scheduler and cluster.has_koordinator


SCHEDULER_NAME = Rule(_prepare, ("schedulerName",), needs_scheduler=True)
