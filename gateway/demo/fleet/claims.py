"""The slices of a cluster's DRA nodes, and the claims that its pods hold."""

from datetime import timedelta

from gateway.demo import devices
from gateway.demo.fleet import workloads
from gateway.demo.fleet.cluster import Cluster, ago
from gateway.demo.fleet.node_state import NodeState
from gateway.demo.fleet.plan import Role
from gateway.demo.objects import Json

DRA_PLURALS = ("deviceclasses", "resourceclaims", "resourceslices")
_CHANNELS = "compute-domain.nvidia.com"
_AGE = timedelta(hours=9)


def add_devices(cluster: Cluster) -> None:
    """Its pods stay, since no simulated scheduler allocates claims."""
    if nodes := [node for node in cluster.nodes.values() if node.machine.dra_cards]:
        cluster.put(devices.device_class(), _AGE)
    for node in nodes:
        for published in _slices(node):
            cluster.put(published, _AGE)
        if node.role is Role.WORKING:
            _add_claims(cluster, node)


def _slices(node: NodeState) -> list[Json]:
    machine = node.machine
    product = machine.labels["nvidia.com/gpu.product"].replace("-", " ")
    cards = [
        devices.nvidia_card(node.name, index, product, f"{machine.card_mib}Mi")
        for index in range(machine.dra_cards)
    ]
    # NVIDIA's driver publishes these beside the cards. They are no GPUs.
    others = [devices.device(f"{kind}-0", {"type": kind}) for kind in ("channel", "daemon")]
    return [
        devices.resource_slice(node.name, cards),
        devices.resource_slice(node.name, others, _CHANNELS),
    ]


def _add_claims(cluster: Cluster, node: NodeState) -> None:
    """Six claims, of which the last is shared, on seven cards."""
    free = (f"gpu-{index}" for index in range(node.machine.dra_cards))
    created = ago(_AGE)
    for job, pods in workloads.CLAIMING:
        count = min(pods, cluster.pods_wanted)
        started = list(filter(None, (cluster.start(job, node, created) for _ in range(count))))
        for name in dict.fromkeys(job.claim_name(pod.name, node.name) for pod in started):
            cards = [next(free) for _ in range(job.claimed_cards)]
            claim = devices.allocated_claim(name, node.name, cards, namespace=job.namespace)
            cluster.put(claim, _AGE)
