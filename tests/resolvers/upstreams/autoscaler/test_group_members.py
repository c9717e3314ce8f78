"""Which node is in which group, in both directions."""

import pytest

from gateway.demo import objects
from gateway.demo.autoscaler.cloud import CloudError, Machine
from gateway.demo.faults import Frozen, Status
from tests.support.gateway import eventually
from tests.support.groups import CloudSite, by_group, cloud_node, group, groups_by_node

MEMBERS = {"c1": "cpu", "g1": "gpu", "g2": "gpu", "g3": "gpu", "metal": None}
BOTH_WAYS = """{ clusterNode(id: "node:prod/g1") { nodeGroup { name } }
  nodeGroup(id: "group:prod/gpu") { nodes { totalCount } capacity { total { gpu } } } }"""
UNKNOWN = {"clusterNode": {"nodeGroup": None}, "nodeGroup": {"nodes": None, "capacity": None}}


async def test_joins_and_filters(site):
    site.kubernetes.put(cloud_node("g2", gpus=8, ready=False))
    async with site.gateway() as gateway:
        assert await groups_by_node(gateway) == MEMBERS
        data = await gateway.data("""{
          nodeGroup(id: "group:prod/gpu") { capacity { total { gpu } free { gpu } }
            nodes(filter: {ready: true}, orderBy: {field: NAME, descending: true}, first: 1) {
              totalCount items { name nodeGroup { name } } } }
          clusterNodes(filter: {nodeGroups: ["group:prod/cpu", "group:prod/spot"]}) {
            items { name } } }""")
    assert data["nodeGroup"] == {
        "capacity": {"total": {"gpu": 24}, "free": {"gpu": 16}},
        "nodes": {"totalCount": 2, "items": [{"name": "g3", "nodeGroup": {"name": "gpu"}}]},
    }
    assert data["clusterNodes"]["items"] == [{"name": "c1"}]


async def test_only_nodes_that_match_no_instance_are_asked_about_and_once(site):
    many = [cloud_node(f"n{number}") for number in range(200)]
    for node in many:
        site.kubernetes.put(node)
    site.cloud.add_group("many", nodes=many, max_size=200)
    async with site.gateway() as gateway:
        assert list((await groups_by_node(gateway)).values()).count("many") == 200
        site.kubernetes.put(objects.node("more-metal"))

        async def has_joined():
            return "more-metal" in await groups_by_node(gateway)

        await eventually(has_joined)
    assert site.provider.calls == {"NodeGroups": 1, "NodeGroupNodes": 4, "NodeGroupForNode": 2}


async def test_a_node_newer_than_the_instance_list_has_its_group_at_once(site, gateway):
    await groups_by_node(gateway)
    site.kubernetes.put(objects.node("late"))
    await eventually(lambda: _has(gateway, "late", None))
    site.cloud.groups["cpu"].machines.append(Machine("cloud://zone/late", "late"))
    site.kubernetes.put(cloud_node("late"))
    await eventually(lambda: _has(gateway, "late", "cpu"))
    assert site.provider.group_calls["NodeGroupNodes", "cpu"] == 1


async def _has(gateway, node, group_name):
    return (node, group_name) in (await groups_by_node(gateway)).items()


async def test_a_provider_whose_ids_are_not_provider_ids(tmp_path):
    async with CloudSite(tmp_path, bare_ids=True) as site, site.gateway() as gateway:
        assert await groups_by_node(gateway) == MEMBERS
        cpu = await group(gateway, "instances { providerId node { name } }", "cpu")
        findings = await gateway.data("{ findings { items { kind } } }")
    assert cpu["instances"] == [{"providerId": "c1", "node": {"name": "c1"}}]
    assert findings["findings"]["items"] == []
    assert site.provider.calls["NodeGroupForNode"] == 5


@pytest.mark.parametrize(
    "reply", [CloudError("not our providerID"), NotImplementedError()], ids=repr
)
async def test_a_provider_that_will_not_speak_of_a_foreign_node(site, gateway, reply):
    site.answer("NodeGroupForNode", reply)
    assert await groups_by_node(gateway) == MEMBERS


async def test_the_same_names_in_two_clusters_never_cross(site, tmp_path):
    async with CloudSite(tmp_path, "lab") as lab:
        lab.cloud.delete("gpu", ["cloud://zone/g2", "cloud://zone/g3"])
        async with site.gateway(clusters=[site.cluster(), lab.cluster()]) as gateway:
            data = await gateway.data("""{ nodeGroups(filter: {search: "gpu"}) {
              items { targetSize nodes { totalCount items { id nodeGroup { id } } } } } }""")
    in_lab, in_prod = data["nodeGroups"]["items"]
    assert in_lab["nodes"]["items"] == [{"id": "node:lab/g1", "nodeGroup": {"id": "group:lab/gpu"}}]
    assert (in_lab["targetSize"], in_prod["targetSize"], in_prod["nodes"]["totalCount"]) == (
        1,
        3,
        3,
    )


async def test_the_fallback_stands_in_for_failing_instance_lists(site, gateway):
    site.answer("NodeGroupNodes", CloudError("throttled"))
    assert await groups_by_node(gateway) == MEMBERS
    counts = await by_group(gateway, "nodes", "{ totalCount }")
    assert {name: nodes["totalCount"] for name, nodes in counts.items()} == {
        "cpu": 1,
        "gpu": 3,
        "spot": 0,
    }


async def assert_unknown(gateway, cause):
    response = await gateway.query(BOTH_WAYS)
    assert response["data"] == UNKNOWN
    assert [error["extensions"]["code"] for error in response["errors"]] == [
        "UPSTREAM_UNAVAILABLE"
    ] * 3
    assert cause in response["errors"][0]["message"]
    assert [s["id"] for s in response["extensions"]["degradedSources"]] == [
        "source:prod/autoscaler"
    ]


async def test_a_provider_that_lost_its_cloud_has_no_empty_groups(site, gateway):
    for method in ("NodeGroupNodes", "NodeGroupForNode"):
        site.answer(method, CloudError("ExpiredToken"))
    await assert_unknown(gateway, "nor list the instances")


async def test_a_failing_fallback_leaves_groups_unknown_until_it_recovers(tmp_path):
    async with CloudSite(tmp_path, bare_ids=True) as site:
        site.provider.fault = Status(503, "overloaded", only="NodeGroupForNode")
        async with site.gateway(cache={"ttl": "100ms"}) as gateway:
            await assert_unknown(gateway, "overloaded")
            site.provider.fault = None
            await eventually(lambda: _has(gateway, "g1", "gpu"))


async def test_a_silent_fallback_costs_only_the_nodes_that_need_it(site):
    site.provider.fault = Frozen(only="NodeGroupForNode")
    async with site.gateway(cache={"ttl": "100ms", "timeout": "300ms"}) as gateway:

        async def only_metal_fails():
            response = await gateway.query("""{ clusterNodes { items { nodeGroup { name } } }
              nodeGroups { items { nodes { totalCount } } } }""")
            paths = [error["path"] for error in response["errors"]]
            assert paths == [["clusterNodes", "items", 4, "nodeGroup"]]

        await eventually(only_metal_fails)
