"""What Clusternet agents report to their hub."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from gateway.demo import objects
from gateway.demo.fleet.cluster import Cluster
from gateway.demo.fleet.plan import SILENT_CHILD
from gateway.demo.kubernetes.fitting import amounts, is_ready
from gateway.demo.objects import GPU, Json
from resolvers.model.quantity import format_quantity

HEARTBEAT_SECONDS = 30
_SILENCE = timedelta(hours=2)


def cluster_id(name: str) -> str:
    return objects.stable_uid(name)


def report(cluster: Cluster, period_seconds: int) -> Json:
    """Its ManagedCluster, as of now. The silent child's is as of its last report."""
    name, silent = cluster.plan.name, cluster.plan is SILENT_CHILD
    nodes, pods = cluster.store.objects("nodes"), cluster.store.collections["pods"].entries
    states = Counter(map(_state, nodes))
    return objects.managed_cluster(
        name,
        cluster_id=cluster_id(name),
        namespace=f"clusternet-{name}",
        sync_mode="Pull" if name.startswith("edge-") else "Dual",
        ready=None if silent else True,
        observed_at=datetime.now(UTC) - _SILENCE if silent else None,
        heartbeat_seconds=HEARTBEAT_SECONDS if silent else period_seconds,
        labels={"site": name.removeprefix("edge-")},
        status={
            "nodeStatistics": dict(states),
            "podStatistics": {"runningPods": len(pods), "totalPods": len(pods)},
            "capacity": _summed(cluster, "capacity"),
            "allocatable": _summed(cluster, "allocatable"),
        },
    )


def _state(node: Json) -> str:
    if is_ready(node):
        return "readyNodes"
    unknown = any(each["status"] == "Unknown" for each in node["status"].get("conditions", ()))
    return "unknownNodes" if unknown else "notReadyNodes"


def _summed(cluster: Cluster, part: str) -> dict[str, str]:
    total = Counter[str]()
    for node in cluster.store.objects("nodes"):
        total.update(amounts(node["status"][part]))
    counted = (name for name in ("cpu", "memory", GPU) if total[name])
    return {name: format_quantity(total[name], binary=name == "memory") for name in counted}
