"""Karpenter's NodePools as node groups."""

from datetime import timedelta

import pytest

from gateway.demo import objects
from gateway.demo.faults import Status
from gateway.demo.fleet.cluster import ago
from gateway.demo.karpenter import KARPENTER_PLURALS, node_claim, node_pool, requirement, stock_out
from gateway.demo.objects import GPU
from tests.support.gateway import eventually, running_gateway
from tests.support.groups import CloudSite, by_group, groups_by_node, resizing, write
from tests.support.hubs import Hub, child_id
from tests.support.live import subscribed
from tests.support.node_pools import TYPE, ZONE, made, pool_node, running
from tests.support.saved_fleet import saved_fleet
from tests.support.scale_up import advice, option_of

UNBOUNDED = 2**31 - 1
EIGHT = {"requests": {"gpus": 8}}
FINDINGS = """{ findings(kinds: [INSTANCE_FAILED, INSTANCE_NOT_REGISTERED, MALFORMED_RECORD]) {
  items { kind message nodeGroup { name } node { name } } } }"""


async def findings(gateway):
    return (await gateway.data(FINDINGS))["findings"]["items"]


async def test_a_pool_is_a_group_and_its_claims_are_instances():
    spare = node_claim("gpu-spare", "gpu")
    pool = node_pool("gpu", limits={GPU: 40, "memory": "4Ti"})
    query = """{
      nodeGroups { degradedSources { id } items { id provider writable minSize maxSize targetSize
        nodesAllowed limits { name amount } template { allocatable { gpu } } status { healthy }
        instances { providerId state node { name } } capacity { total { gpu } } } }
      capacity(groupBy: [NODE_GROUP]) { groups { nodeGroup { name } nodeCount } }
      clusterNodes(filter: {nodeGroups: ["group:c/gpu"]}) { totalCount }
      sources { kind state } }"""
    async with saved_fleet(pool, spare, *running("a"), *running("b"), objects.node("m")) as gateway:
        data = await gateway.data(query)
        assert await groups_by_node(gateway) == {"a": "gpu", "b": "gpu", "m": None}
    assert data["nodeGroups"]["degradedSources"] == []
    assert data["nodeGroups"]["items"] == [
        {
            "id": "group:c/gpu",
            "provider": "KARPENTER",
            "writable": False,
            "minSize": 0,
            "maxSize": 5,
            "targetSize": 3,
            "nodesAllowed": 2,
            "limits": [{"name": "memory", "amount": 2**42}, {"name": GPU, "amount": 40}],
            "template": {"allocatable": {"gpu": 8}},
            "status": None,
            "instances": [
                {"providerId": "aws:///a/i-a", "state": "RUNNING", "node": {"name": "a"}},
                {"providerId": "aws:///a/i-b", "state": "RUNNING", "node": {"name": "b"}},
                {"providerId": "nodeclaim/gpu-spare", "state": "CREATING", "node": None},
            ],
            "capacity": {"total": {"gpu": 16}},
        }
    ]
    assert {"nodeGroup": {"name": "gpu"}, "nodeCount": 2} in data["capacity"]["groups"]
    assert data["clusterNodes"]["totalCount"] == 2
    assert {"kind": "KARPENTER", "state": "FRESH"} in data["sources"]


async def test_a_node_is_allowed_only_if_it_fits_whole_under_every_limit():
    # Each has two nodes of 8 GPUs and 192 cores: its limits, and its nodesAllowed and maxSize.
    cases = {
        "part": ({GPU: 20}, 0, 2),
        "cores": ({GPU: 80, "cpu": "600"}, 1, 3),
        "overshot": ({GPU: 8}, 0, 2),
        "count": ({"nodes": 5, GPU: 800}, 3, 5),
        "other": ({"amd.com/gpu": 8}, None, UNBOUNDED),
        "none": (None, None, UNBOUNDED),
    }
    items = [node_pool(name, limits=limits) for name, (limits, *_) in cases.items()]
    items += [each for name in cases for n in "12" for each in running(name + n, name)]
    items += [node_pool("empty", limits={GPU: 16}), node_pool("few", limits={"nodes": 2})]
    items += [node_pool("ahead", limits={GPU: 32}, used={GPU: "24"}), *running("x", "ahead")]
    # Time-sliced replicas count against the limit, but a new node is judged by its cards.
    sliced = node_claim("sliced-s", "sliced", pool_node("s", "sliced"))
    items += [node_pool("sliced", limits={GPU: 48}), pool_node("s", "sliced", gpus=32), sliced]
    cases |= {"empty": (0, None, UNBOUNDED), "few": (0, 2, 2), "ahead": (0, 1, 2)}
    cases |= {"sliced": (0, 2, 3)}
    async with saved_fleet(*items) as gateway:
        allowed, most = [await by_group(gateway, field) for field in ("nodesAllowed", "maxSize")]
    assert {n: (allowed[n], most[n]) for n in allowed} == {n: c[1:] for n, c in cases.items()}


async def test_a_pool_launches_only_for_the_labels_that_it_knows():
    product = {"nvidia.com/gpu.product": "H100"}
    rules = (
        requirement(ZONE, "a", "b"),
        requirement(TYPE, "p5"),
        requirement("example.com/tier", "3", operator="Gte"),
    )
    pool = node_pool("gpu", *rules, labels={"team": "ml"})
    launches = {
        "team=ml": True,
        "team=web": False,
        f"{ZONE}=b": True,
        f"{ZONE}=c": False,
        "karpenter.sh/capacity-type=spot": True,
        "karpenter.sh/nodepool=other": False,
        "example.com/tier=3": True,
        "example.com/tier=2": False,
        f"{TYPE}=g5": False,
        "!undeclared": True,
    }
    # Its nodes have this label, but only once they run.
    picky = objects.pod("picky", gpus=8, spec={"nodeSelector": product})
    async with saved_fleet(pool, picky, *running("a", labels=product)) as gateway:
        assert await advice(gateway, likePod="pod:c/default/picky") == []
        found = {text: await advice(gateway, nodes={"labels": text}, **EIGHT) for text in launches}
    assert found == {text: [("gpu", 1, 0)] * can for text, can in launches.items()}


async def test_which_pools_grow_and_in_which_order():
    pools = [
        node_pool("light", requirement(TYPE, "p5")),
        node_pool("heavy", requirement(TYPE, "p5"), weight=50),
        node_pool("static", replicas=1),
        node_pool("unready", ready=False),
        node_pool("tainted", taints=[objects.taint("team", "ml")]),
        node_pool("drifted", requirement(TYPE, "g5")),
    ]
    machines = [each for p in pools for each in running(*[p["metadata"]["name"]] * 2)]
    async with saved_fleet(*pools, *machines, node_pool("empty")) as gateway:
        assert await advice(gateway, **EIGHT) == [("heavy", 1, 0), ("light", 1, 0)]
        unknown = (await option_of(gateway, **EIGHT))["unknownScaleUp"]
    assert [each["nodeGroup"]["name"] for each in unknown] == ["drifted", "empty"]
    assert all("shape is unknown" in each["reason"] for each in unknown)


async def test_each_instance_type_of_a_pool_is_a_shape():
    machines = [*running("a"), *running("b", size="g5"), *running("c", size="g5")]
    async with saved_fleet(node_pool("gpu", limits={GPU: 17}), *machines) as gateway:
        options = (await option_of(gateway, requests={"gpus": 1}, replicas=4))["scaleUp"]
    assert {o["instanceType"]: (o["nodesToAdd"], o["withinMaxSize"]) for o in options} == {
        "g5": (4, True),
        "p5": (1, False),
    }


async def test_stuck_claims_and_recent_stock_outs_are_findings_and_warnings():
    def claim(name, minutes, node=None, **stage):
        return made(minutes, node_claim(f"gpu-{name}", "gpu", node, **stage))

    items = [
        *(node_pool(name) for name in ("gpu", "gpu-big", "old")),
        *running("ok", "gpu-big"),
        claim("young", 1, pool_node("young"), passed=1),
        claim("refused", 1, reason="LaunchFailed"),
        claim("unjoined", 12, pool_node("unjoined"), passed=1, reason="NodeNotFound"),
        claim("bare", 20, pool_node("bare"), passed=2, reason="ResourceNotRegistered"),
        pool_node("bare", gpus=0),
        stock_out("gpu-big-x1y2z", "no p5 in a"),
        stock_out("old-x1y2z", "long ago", ago(timedelta(minutes=40))),
        stock_out("gpu-x1y2z", "") | {"reason": "Nominated"},
    ]
    async with saved_fleet(*items) as gateway:
        found = await findings(gateway)
        options = (await option_of(gateway, replicas=9, **EIGHT))["scaleUp"]
    assert [(e["kind"], e["nodeGroup"]["name"], e["message"].split(". ")[0]) for e in found] == [
        (
            "INSTANCE_FAILED",
            "gpu-big",
            "In gpu-big, 1 launch failed for lack of capacity or quota in the last 15 minutes:"
            " no p5 in a",
        ),
        (
            "INSTANCE_FAILED",
            "gpu",
            "NodeClaim gpu-bare of gpu is not initialized (ResourceNotRegistered)",
        ),
        ("INSTANCE_FAILED", "gpu", "NodeClaim gpu-refused of gpu is not launched (LaunchFailed)"),
        (
            "INSTANCE_NOT_REGISTERED",
            "gpu",
            "NodeClaim gpu-unjoined of gpu is not registered (NodeNotFound)",
        ),
    ]
    assert found[1]["node"] == {"name": "bare"}
    warnings = {each["nodeGroup"]["name"]: " ".join(each["warnings"]) for each in options}
    assert "no p5 in a" in warnings["gpu-big"] and "2 more are stuck" in warnings["gpu"]


async def test_without_its_claims_a_pools_nodes_still_count_and_instances_are_unknown():
    node, busy, _ = running("a")
    pool = node_pool("gpu", limits={GPU: 32}, used={GPU: 16, "nodes": 2})
    async with saved_fleet(pool, node, busy) as gateway:
        assert await by_group(gateway, "instances", "{ state }") == {"gpu": None}
        assert await by_group(gateway, "targetSize") == {"gpu": 2}
        assert await by_group(gateway, "nodesAllowed") == {"gpu": 2}
        [option] = (await option_of(gateway, replicas=3, **EIGHT))["scaleUp"]
    assert (option["nodesToAdd"], option["nodesComing"]) == (2, 1)
    assert "NodeClaims were not read" in option["warnings"][0]


@pytest.mark.parametrize(
    "broken",
    [
        node_pool("bad", limits={GPU: "many"}),
        node_pool("bad", requirement("a", "b", operator="Near")),
    ],
    ids=["limit", "operator"],
)
async def test_an_unreadable_pool_is_named_and_costs_only_itself(broken):
    async with saved_fleet(
        broken, node_pool("gpu"), *running("a"), *running("b", "bad")
    ) as gateway:
        assert await groups_by_node(gateway) == {"a": "gpu", "b": None}
        [finding] = await findings(gateway)
    assert "source:c/karpenter was left out: NodePool bad: " in finding["message"]


async def test_beside_a_provider_pools_are_read_only_and_each_source_fails_alone(tmp_path):
    names = "{ nodeGroups { items { name } degradedSources { kind } } }"
    joins = "{ clusterNodes { items { name nodeGroup { name } } } }"

    async def known(gateway):
        listed, response = (await gateway.data(names))["nodeGroups"], await gateway.query(joins)
        nodes = response["data"]["clusterNodes"]["items"]
        failed = [nodes[error["path"][2]]["name"] for error in response.get("errors", ())]
        return [each["name"] for each in listed["items"]], listed["degradedSources"], failed

    async with CloudSite(tmp_path) as site:
        site.kubernetes.crds.update(KARPENTER_PLURALS)
        for each in (node_pool("gpu"), *running("k")):
            site.kubernetes.put(each)
        async with site.gateway() as gateway:
            assert await by_group(gateway, "writable") == {
                **dict.fromkeys(("cpu", "gpu", "spot"), True),
                "nodepool/gpu": False,
            }
            assert (await groups_by_node(gateway))["k"] == "nodepool/gpu"
            [error] = (await write(gateway, resizing("group:prod/nodepool/gpu", 2)))["userErrors"]
            assert error["code"] == "NOT_SUPPORTED" and "Karpenter" in error["message"]

        site.kubernetes.fault = Status(500, only="list nodepools")
        async with site.gateway() as gateway:
            assert await known(gateway) == (["cpu", "gpu", "spot"], [{"kind": "KARPENTER"}], ["k"])

        site.kubernetes.fault, site.provider.fault = None, Status(503)
        async with site.gateway() as gateway:
            others = ["c1", "g1", "g2", "g3", "metal"]
            assert await known(gateway) == (["gpu"], [{"kind": "AUTOSCALER"}], others)


async def test_a_childs_pools_are_followed_and_events_are_read_only_beside_them(tmp_path):
    group = f"group:{child_id('edge')}/gpu"
    changes = """subscription($group: ID!) { nodeChanges(filter: {nodeGroups: [$group]}) {
      changed { name } } }"""
    async with Hub(tmp_path) as hub:
        child = hub.join("edge", crds=["nodepools", "nodeclaims"])
        for each in (node_pool("gpu"), *running("a"), stock_out("gpu-x1y2z", "none left")):
            child.put(each)
        async with running_gateway({"clusters": [hub.cluster()]}) as gateway:
            assert await by_group(gateway, "id") == {"gpu": group}
            assert "none left" in (await findings(gateway))[0]["message"]
            async with subscribed(gateway, changes, {"group": group}) as subscriber:
                assert (await subscriber.event())["changed"] == [{"name": "a"}]
                # Only its labels change, as when Karpenter registers a node.
                node = child.get("nodes", "edge-1")
                labels = {"labels": {"karpenter.sh/nodepool": "gpu"}}
                child.put(node | {"metadata": node["metadata"] | labels})
                assert (await subscriber.event())["changed"] == [{"name": "edge-1"}]
            child.delete("nodepools", "gpu")

            async def is_gone():
                return await by_group(gateway, "id") == {}

            await eventually(is_gone)
        assert (hub.calls["list events"], hub.calls["proxy list events"]) == (0, 1)
