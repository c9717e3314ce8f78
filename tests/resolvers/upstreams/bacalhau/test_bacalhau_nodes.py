"""The nodes of an orchestrator, in every release's JSON."""

import pytest

from gateway.demo import objects
from gateway.demo.bacalhau.bodies import ComputeNode
from gateway.demo.bacalhau.simulator import BacalhauSimulator
from gateway.demo.kubernetes import KubernetesSimulator

GIB = 2**30
AMOUNTS = "{ cpu memory disk gpus }"


async def nodes_of(gateway, selection="", arguments="", token=None):
    text = f"{{ bacalhauNodes{arguments} {{ items {{ name {selection} }} }} }}"
    items = (await gateway.data(text, token=token))["bacalhauNodes"]["items"]
    return {node.pop("name"): node for node in items}


@pytest.mark.parametrize("version", [(1, 5, 0), (1, 6, 0), (1, 6, 4), (1, 9, 3)], ids=str)
async def test_every_release_gives_the_same_nodes(start, orchestrator, version):
    orchestrator.version = version
    selection = f"""id orchestrator membership connected lastHeartbeatAt version engines gpuModels
      total {AMOUNTS} free {AMOUNTS} queued {AMOUNTS} config {{ enabled }} node {{ id }}"""
    async with start() as gateway:
        nodes = await nodes_of(gateway, selection)
    assert list(nodes) == ["busy", "full", "gone", "new"]
    assert (nodes["busy"].pop("lastHeartbeatAt") is None) == (version < (1, 6))
    assert nodes["busy"] == {
        "id": "bacalhau:edge/busy",
        "orchestrator": "edge",
        "membership": "APPROVED",
        "connected": True,
        "version": "v{}.{}.{}".format(*version),
        "engines": ["docker", "wasm"],
        "gpuModels": ["T4"],
        "total": {"cpu": 16, "memory": 64 * GIB, "disk": 100 * GIB, "gpus": 2},
        "free": {"cpu": 8, "memory": 32 * GIB, "disk": 50 * GIB, "gpus": 1},
        "queued": {"cpu": 4, "memory": 16 * GIB, "disk": 25 * GIB, "gpus": 0},
        "config": None,
        "node": None,
    }
    assert nodes["full"]["free"] == {"cpu": 0, "memory": 0, "disk": 0, "gpus": 0}
    gone, new = nodes["gone"], nodes["new"]
    assert (gone["free"], gone["queued"], gone["total"]["cpu"]) == (None, None, 8)
    assert (new["membership"], new["lastHeartbeatAt"]) == ("PENDING", None)
    assert orchestrator.calls == {"nodes": 1}


async def test_filters_and_lookups(start):
    async with start() as gateway:
        for wanted, names in {
            'labels: "site=berlin"': ["busy"],
            "connected: false": ["gone", "new"],
            "connected: false, memberships: [APPROVED]": ["gone"],
            "memberships: []": [],
        }.items():
            assert list(await nodes_of(gateway, arguments=f"(filter: {{{wanted}}})")) == names
        assert await gateway.data("""{
          whole: bacalhauNode(id: "bacalhau:edge/busy") { name }
          prefix: bacalhauNode(id: "bacalhau:edge/bus") { name }
          itself: bacalhauNode(id: "bacalhau:edge/orchestrator-0") { name }
          elsewhere: bacalhauNode(id: "bacalhau:other/busy") { name }
        }""") == {"whole": {"name": "busy"}, "prefix": None, "itself": None, "elsewhere": None}


async def test_one_bad_record_is_left_out_and_reported(start, orchestrator):
    orchestrator.nodes[""] = ComputeNode("")
    async with start() as gateway:
        assert list(await nodes_of(gateway)) == ["busy", "full", "gone", "new"]
        data = await gateway.data("{ findings { items { kind message cluster { id } } } }")
    [finding] = data["findings"]["items"]
    assert (finding["kind"], finding["cluster"]) == ("MALFORMED_RECORD", None)
    assert "NodeID" in finding["message"]


async def test_unknown_fields_and_values_and_null_lists(start, orchestrator):
    def rewrite(_, body):
        busy, full, *_ = body["Nodes"]
        busy.update(Membership="QUARANTINED", Extra=[1])
        busy["ConnectionState"]["Status"] = "CONNECTING"
        busy["Info"].update(Labels=None, BacalhauVersion=None)
        busy["Info"]["ComputeNodeInfo"].update(ExecutionEngines=None, MaxCapacity={"GPUs": None})
        full["Info"]["NodeType"] = "Gateway"

    orchestrator.rewrite = rewrite
    async with start() as gateway:
        nodes = await nodes_of(
            gateway, "membership connected version labels { key } engines gpuModels"
        )
    assert "full" not in nodes
    empty = {"version": None, "labels": [], "engines": [], "gpuModels": []}
    assert nodes["busy"] == {"membership": "UNKNOWN", "connected": False, **empty}


async def test_a_null_list_is_no_nodes(start, orchestrator):
    orchestrator.rewrite = lambda _, body: body.update(Nodes=None)
    async with start() as gateway:
        assert await nodes_of(gateway) == {}


@pytest.mark.parametrize("keys", [{"token": "key\n"}, {"username": "zoë", "password": "p:ss"}])
async def test_bearer_and_basic_credentials(start, orchestrator, keys):
    orchestrator.allow_token("key"), orchestrator.allow_user("zoë", "p:ss")
    async with start(**keys) as gateway:
        assert len(await nodes_of(gateway)) == 4


async def test_a_dead_orchestrator_leaves_the_other_listed(start, orchestrator):
    async with BacalhauSimulator() as dead:
        blocks = [{"name": "edge", "url": orchestrator.url}, {"name": "dead", "url": dead.url}]
    async with start({"bacalhau": blocks}) as gateway:
        data = await gateway.data("{ bacalhauNodes { totalCount degradedSources { id } } }")
    degraded = [{"id": "source:dead/bacalhau"}]
    assert data["bacalhauNodes"] == {"totalCount": 4, "degradedSources": degraded}


async def test_a_machine_is_found_by_label_or_by_an_address_that_one_node_has(
    start, orchestrator, tmp_path
):
    nodes = orchestrator.nodes
    nodes["busy"].labels, nodes["busy"].address = {"fleetgraph/node": "west/b"}, "10.0.0.1"
    nodes["full"].address, nodes["gone"].address = "10.0.0.1", "10.0.0.2"
    a, b = objects.node("a", ip="10.0.0.1"), objects.node("b", ip="10.0.0.2")
    everything, east_only = "everything-0123456789abcdefghijk", "east-only-0123456789abcdefghijkl"
    tokens = [
        {"name": "all", "token": everything, "role": "viewer"},
        {"name": "east", "token": east_only, "role": "viewer", "clusters": ["east", "edge"]},
    ]
    async with KubernetesSimulator([a, b]) as east, KubernetesSimulator([b]) as west:
        clusters = [
            {"name": name, "kubernetes": {"kubeconfig": server.write_kubeconfig(tmp_path / name)}}
            for name, server in {"east": east, "west": west}.items()
        ]
        async with start({"clusters": clusters, "auth": {"tokens": tokens}}) as gateway:
            found = [
                await nodes_of(gateway, "node { id }", token=t) for t in (everything, east_only)
            ]
    ids = [[each["node"] and each["node"]["id"] for each in seen.values()] for seen in found]
    assert ids == [
        ["node:west/b", "node:east/a", None, None],
        [None, "node:east/a", "node:east/b", None],
    ]
