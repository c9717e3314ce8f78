"""The query that joins every main upstream, and what a healthy simulated fleet answers."""

import pytest

from tests.support.gateway import eventually
from tests.support.worked_out import WorkedOut

JOINED_QUERY = """{
  pools { items { name reported { gpus }
    nodes { items { name ready capacity { free { cpu memory gpu } }
      reservations { phase available { cpu } } nodeGroup { name targetSize } } } } }
  managedClusters { items { name ready nodeCounts { ready } } }
  sources { id state }
}"""


async def until_the_joined_query_is_answered(gateway):
    async def check():
        data = await gateway.data(JOINED_QUERY)
        nodes = [node for pool in data["pools"]["items"] for node in pool["nodes"]["items"]]
        assert any(node["capacity"]["free"]["gpu"] for node in nodes)
        assert any(node["reservations"] for node in nodes)
        assert any(node["nodeGroup"] for node in nodes)
        assert any(cluster["ready"] for cluster in data["managedClusters"]["items"])
        states = {source["id"]: source["state"] for source in data["sources"]}
        assert {state for id_, state in states.items() if id_.endswith("/pools")} == {"FRESH"}

    await eventually(check, timeout=60, interval=0.2)


def expected_pools(upstreams, cluster, objects=None):
    """One cluster's part of the answer. `objects` stands in for its simulated API server."""
    worked_out = WorkedOut(objects or upstreams.kubernetes[cluster].objects)
    groups = {
        machine.node_name: {"name": group.name, "targetSize": group.target_size}
        for group in upstreams.autoscalers[cluster].cloud.groups.values()
        for machine in group.machines
    }
    pools = []
    for _, (name, members) in sorted(upstreams.pools[cluster].stored().items()):
        nodes = [member for member in members if member in worked_out.nodes]
        gpus = sum(len(worked_out.cards(node)) for node in nodes)
        items = [_node(worked_out, node) | {"nodeGroup": groups.get(node)} for node in nodes]
        pools.append({"name": name, "reported": {"gpus": gpus}, "nodes": {"items": items}})
    return pools


def _node(worked_out, name):
    reservations = [
        {"phase": _phase(each), "available": {"cpu": float(worked_out.available(each)["cpu"])}}
        for each in worked_out.reservations[name]
    ]
    return {
        "name": name,
        "ready": worked_out.ready(name),
        "capacity": {"free": pytest.approx(worked_out.free(name), abs=1e-3)},
        "reservations": reservations,
    }


def _phase(reservation):
    status = reservation["status"]
    expired = any(condition["reason"] == "Expired" for condition in status["conditions"])
    return "EXPIRED" if expired else status["phase"].upper()


def managed_clusters(data):
    items = data["managedClusters"]["items"]
    return {each["name"]: (each["ready"], each["nodeCounts"]["ready"]) for each in items}


def source_states(data):
    return {each["id"].removeprefix("source:"): each["state"] for each in data["sources"]}


# Whether each is ready, and its ready nodes. One of research's fifteen is unreachable.
MANAGED_CLUSTERS = {
    "research": (True, 14),
    "edge-tokyo": (True, 3),
    "edge-berlin": (True, 2),
    "edge-lima": (False, 2),
}
