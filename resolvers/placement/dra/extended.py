"""Plain requests, such as for nvidia.com/gpu, that a DeviceClass serves."""

from collections.abc import Iterable
from itertools import filterfalse

from resolvers.model.devices import ClaimSpec, DeviceClass, DeviceRequest
from resolvers.model.node import Node
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.dra.plan import Wanted
from resolvers.placement.request import PodSet

# Every class also serves this name followed by its own.
_IMPLICIT = "deviceclass.resource.kubernetes.io/"


def extended_requests(pods: PodSet) -> dict[str, int]:
    demand, gpu = pods.demand, pods.demand.gpu
    if demand.node_name or pods.are_reservations:
        return {}
    cards = {gpu.resource: gpu.count} if gpu.resource and not gpu.share else {}
    return {name: n for name, n in (demand.amounts | cards).items() if n and "/" in name}


def serving_classes(pods: PodSet, cluster: ClusterState) -> dict[str, list[str]]:
    """By the resources that the pods ask for."""
    found: dict[str, list[str]] = {}
    if asked := extended_requests(pods):
        for each in (cluster.records(DeviceClass) or {}).values():
            for name in asked.keys() & {each.extended_resource, _IMPLICIT + each.name}:
                found.setdefault(name, []).append(each.name)
    return found


def served_on(node: Node, resources: Iterable[str]) -> tuple[str, ...]:
    """A node that lists a resource as allocatable, even as 0, has only that number."""
    return tuple(filterfalse(node.allocatable.__contains__, resources)) if node.devices else ()


def claim_for(resource: str, device_class: str, count: int) -> Wanted:
    spec = ClaimSpec(((resource, (DeviceRequest(device_class, count=count),)),))
    return Wanted(resource, spec, is_extended=True)
