"""The fleet's KubeBlocks databases and Bacalhau compute nodes."""

from gateway.demo.bacalhau.bodies import ComputeNode
from gateway.demo.kubeblocks.bodies import Database
from gateway.demo.objects import KOORDINATOR_SCHEDULER


def databases() -> list[Database]:
    scheduler = KOORDINATOR_SCHEDULER
    return [
        Database("feature-store", "ml", scheduler_name=scheduler, resource_class="database"),
        Database("embeddings", "ml", "qdrant"),
        Database("orders", "shop", "mysql", scheduler_name=scheduler, resource_class="database"),
        Database("carts", "shop", "redis", "Updating", scheduler, resource_class="business"),
    ]


def compute_nodes() -> list[ComputeNode]:
    """The first two are those whose own agents can be asked."""
    hardened = {"AllowListedLocalPaths": ["/data/cameras:ro"], "TLS": {"RequireTLS": True}}
    also_in_kubernetes = {"site": "hall-1", "fleetgraph/node": "research/cpu-001"}
    plant, t4 = {"site": "plant"}, "Tesla T4"
    return [
        ComputeNode("plant-1", 16, 64, gpus=[t4, t4], busy=0.5, labels=plant, config=hardened),
        ComputeNode("lab-1", 64, 256, busy=0.25, labels=also_in_kubernetes),
        ComputeNode("plant-2", gpus=[t4], busy=1, queued=0.5, labels=plant),
        ComputeNode("plant-3", gpus=[t4], labels=plant, connected=False),
        ComputeNode("store-1", 4, 16, labels={"site": "store"}, membership="PENDING"),
        ComputeNode("laptop", membership="REJECTED", connected=False),
    ]
