"""What the admission rules share."""

from msgspec.structs import replace

from resolvers.capacity.gpu.schemes import scheme_of
from resolvers.model.gpu import NVIDIA_GPU
from resolvers.model.pod_resources import Exact, PodResources, is_extended
from resolvers.model.quantity import ONE, format_quantity
from resolvers.placement.blocker import Blocker, BlockerKind
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand, PodSet
from resolvers.placement.rules.rule import Check


class Verdict(Check):
    def __init__(self, *notes: str) -> None:
        self.blockers: list[Blocker] = []
        self.unchecked: list[str] = []
        self.notes: list[str] = list(notes)

    def refuse(self, subject: str | None, message: str) -> "Verdict":
        self.most = 0
        self.blockers.append(Blocker(BlockerKind.ADMISSION, subject, message))
        return self


def is_created(pods: PodSet) -> bool:
    """Whether they are pods that have yet to be created, in a namespace that we know."""
    return not (pods.pod_id or pods.are_reservations or pods.demand.namespace is None)


def is_admitted_in(demand: Demand, cluster: ClusterState) -> bool:
    return demand.admitted_in is not None and demand.admitted_in[0] == cluster.id


def gpu_requests(demand: Demand, cluster: ClusterState) -> list[Exact]:
    """Each way in which a pod would name its GPUs here. Only a bare count has several."""
    gpu = demand.gpu
    ways = [{gpu.resource or NVIDIA_GPU: gpu.count, **gpu.share} if gpu.count else {}]
    if gpu.count and not (gpu.resource or gpu.share):
        layouts = (node.gpu_layout for node in cluster.nodes.values())
        by_name = {each.whole_resource: each for each in layouts if each and each.whole_resource}
        ways = [
            scheme_of(layout).requested(layout, gpu) if is_extended(name) else {}
            for name, layout in by_name.items()
        ] or ways
    return [{name: n * ONE for name, n in way.items()} for way in ways]


def with_gpus(demand: Demand, cluster: ClusterState) -> list[PodResources]:
    """Its resources, for each way of naming its GPUs. Empty if only its totals are known."""
    if (resources := demand.resources) is None:
        return []
    if not demand.has_gpus_apart:
        return [resources]
    [only] = resources.containers
    containers = (
        replace(only, requests={**only.requests, **gpus}, limits={**only.limits, **gpus})
        for gpus in gpu_requests(demand, cluster)
    )
    return [replace(resources, containers=(each,)) for each in containers]


def shown(resource: str, billionths: int) -> str:
    in_bytes = resource.endswith(("memory", "storage")) or "hugepages-" in resource
    return format_quantity(billionths, binary=in_bytes)
