"""Pools, their members and their joins."""

from gateway.demo import objects
from tests.support.gateway import running_gateway
from tests.support.pools import GIB, TRAINING, Site, add, gpu_node, shown


def names(records):
    return [record["name"] for record in records]


async def test_a_pool_in_real_units(tmp_path):
    async with Site(tmp_path, link_url="http://ui.example/", prefix="/api/vgpu") as site:
        site.backend.add_pool("first", ["b", "a"])
        site.backend.add_pool("second")
        async with site.gateway() as gateway:
            data = await gateway.data("""{ pools { items {
              id name cluster { id } memberCount linkUrl members { name ip node { id } }
              reported { cpu gpus memory allocatableMemory disk } } } }""")
    first, second = data["pools"]["items"]
    assert first == {
        "id": "pool:prod/1",
        "name": "first",
        "cluster": {"id": "prod"},
        "memberCount": 2,
        "linkUrl": "http://ui.example/",
        "members": [
            {"name": "a", "ip": "10.0.0.1", "node": {"id": "node:prod/a"}},
            {"name": "b", "ip": "10.0.0.2", "node": {"id": "node:prod/b"}},
        ],
        "reported": {
            "cpu": 64,
            "gpus": 16,
            "memory": 512 * GIB,
            "allocatableMemory": 500 * GIB,
            "disk": 1000 * GIB,
        },
    }
    assert (second["linkUrl"], second["members"]) == (None, [])


async def test_a_member_in_real_units(site, gateway):
    for name, shares, phase in (
        ("some", "GPU-d-0,NVIDIA,4096,30:;", "Running"),
        ("any-cores", "GPU-d-1,NVIDIA,1024,0:;;", "Running"),
        ("finished", "GPU-d-2,NVIDIA,8192,50:;", "Succeeded"),
    ):
        annotations = {"hami.io/vgpu-devices-allocated": shares}
        site.kubernetes.put(objects.pod(name, node="d", phase=phase, annotations=annotations))
    data = await gateway.data("""{ pool(id: "pool:prod/2") { members { node { uid } reported {
      uid ready schedulable cpu memory disk gpus gpuProducts gpuSharesTotal gpuSharesUsed
      gpuCorePercentTotal gpuCorePercentUsed gpuMemoryTotal gpuMemoryUsed
      system { operatingSystem architecture osImage } } } } }""")
    [member] = data["pool"]["members"]
    assert member["reported"] == {
        "uid": member["node"]["uid"],
        "ready": True,
        "schedulable": True,
        "cpu": 32,
        "memory": 256 * GIB,
        "disk": 500 * GIB,
        "gpus": 8,
        "gpuProducts": ["NVIDIA-A100"],
        "gpuSharesTotal": 80,
        "gpuSharesUsed": 2,
        "gpuCorePercentTotal": 800,
        "gpuCorePercentUsed": 130,
        "gpuMemoryTotal": 640 * GIB,
        "gpuMemoryUsed": 5 * GIB,
        "system": {
            "operatingSystem": "linux",
            "architecture": "amd64",
            "osImage": "Ubuntu 24.04.3 LTS",
        },
    }
    assert site.backend.calls["detail"] == 1


async def test_available_nodes(site, gateway):
    site.kubernetes.put(gpu_node("f", annotations={}))
    data = await gateway.data("""{ cluster(id: "prod") { availableNodes {
      name ip cpu memory disk gpus gpuMemoryPerCard node { id } pools { name } } } }""")
    offered = data["cluster"]["availableNodes"]
    assert names(offered) == list("abcdef")
    assert offered[0] == {
        "name": "a",
        "ip": "10.0.0.1",
        "cpu": 32,
        "memory": 256 * GIB,
        "disk": 500 * GIB,
        "gpus": 8,
        "gpuMemoryPerCard": 80 * GIB,
        "node": {"id": "node:prod/a"},
        "pools": [{"name": "training"}],
    }
    assert (offered[-1]["gpuMemoryPerCard"], offered[-1]["pools"]) == (None, [])


async def test_joins_cost_one_list_call_however_many_nodes(site):
    many = [f"n{number}" for number in range(200)]
    for name in many:
        site.kubernetes.put(gpu_node(name, cards=1))
    for first in range(20):
        site.backend.add_pool(f"pool {first}", many[first::20])
    query = """{ clusterNodes(first: 500) { items { pools { name } } }
      pools { items { capacity { total { gpu } } nodes { items { pools { id } } }
        members { node { name } } } } }"""
    async with site.gateway() as gateway:
        data = await gateway.data(query)
        await gateway.data(query)
    assert sum(len(node["pools"]) for node in data["clusterNodes"]["items"]) == 204
    assert sum(pool["capacity"]["total"]["gpu"] for pool in data["pools"]["items"]) == 232
    assert site.backend.calls == {"list": 1}


async def test_a_pool_filters_and_pages_its_nodes(site):
    site.kubernetes.put(gpu_node("b", ready=False))
    async with site.gateway() as gateway:
        data = await gateway.data("""{ pool(id: "pool:prod/1") {
          capacity { total { gpu } free { gpu } }
          nodes(filter: {ready: true}, orderBy: {field: NAME, descending: true}, first: 1) {
            totalCount items { name } pageInfo { hasNextPage } } } }""")
    assert data["pool"] == {
        "capacity": {"total": {"gpu": 24}, "free": {"gpu": 16}},
        "nodes": {"totalCount": 2, "items": [{"name": "c"}], "pageInfo": {"hasNextPage": True}},
    }


async def test_overlapping_pools_each_count_a_node_once(site):
    site.backend.add_pool("twice", ["d", "d"])
    async with site.gateway() as gateway:
        data = await gateway.data("""{
          clusterNode(id: "node:prod/d") { pools { name memberCount members { name }
            nodes { totalCount } capacity { total { gpu } } } }
          clusterNodes(filter: {pools: ["pool:prod/2", "pool:prod/3"]}) { totalCount } }""")
    once = {
        "members": [{"name": "d"}],
        "nodes": {"totalCount": 1},
        "capacity": {"total": {"gpu": 8}},
    }
    assert data["clusterNode"]["pools"] == [
        {"name": "serving", "memberCount": 1, **once},
        {"name": "twice", "memberCount": 2, **once},
    ]
    assert data["clusterNodes"]["totalCount"] == 1


async def test_hidden_and_readdressed_members(site):
    site.kubernetes.delete("nodes", "c")
    site.kubernetes.put(gpu_node("b", ip="10.9.9.9"))
    site.kubernetes.put(gpu_node("heir", ip="10.0.0.2"))
    async with site.gateway() as gateway:
        data = await gateway.data("""{ pool(id: "pool:prod/1") {
          memberCount hiddenMemberCount members { name reported { gpus } } } }""")
    assert data["pool"] == {
        "memberCount": 3,
        "hiddenMemberCount": 1,
        "members": [{"name": "a", "reported": {"gpus": 8}}, {"name": "b", "reported": None}],
    }


async def test_the_same_names_in_two_clusters_never_cross(site, tmp_path):
    async with Site(tmp_path, "lab") as lab:
        lab.kubernetes.put(gpu_node("a", cards=2))
        lab.backend.add_pool("training", ["a"])
        async with site.gateway(clusters=[site.cluster(), lab.cluster()]) as gateway:
            await add(gateway, TRAINING, "e")
            data = await gateway.data("""{ pools(filter: {search: "train"}) { items {
              id members { reported { gpus } } nodes { items { id pools { id } } } } } }""")
            only_lab = await gateway.data('{ pools(filter: {clusters: ["lab"]}) { totalCount } }')
    in_lab, in_prod = data["pools"]["items"]
    assert in_lab == {
        "id": "pool:lab/1",
        "members": [{"reported": {"gpus": 2}}],
        "nodes": {"items": [{"id": "node:lab/a", "pools": [{"id": "pool:lab/1"}]}]},
    }
    assert in_prod["members"] == [{"reported": {"gpus": 8}}] * 4
    assert in_prod["nodes"]["items"][0] == {"id": "node:prod/a", "pools": [{"id": TRAINING}]}
    assert (only_lab["pools"]["totalCount"], lab.writes) == (1, {})


async def test_filter_and_paging(site):
    for number in range(10):
        site.backend.add_pool(f"Équipe {number}")
    query = """query($filter: PoolFilter, $after: String) {
      pools(filter: $filter, first: 4, after: $after) {
        totalCount items { id } pageInfo { endCursor hasNextPage } } }"""
    async with site.gateway() as gateway:
        ids, after, more = [], None, True
        while more:
            variables = {"filter": {"search": "éQUIPE"}, "after": after}
            page = (await gateway.data(query, variables))["pools"]
            ids += [pool["id"] for pool in page["items"]]
            after, more = page["pageInfo"]["endCursor"], page["pageInfo"]["hasNextPage"]
        nothing = await gateway.data(query, {"filter": {"clusters": []}})
    assert ids == sorted(f"pool:prod/{number}" for number in range(3, 13))
    assert (page["totalCount"], nothing["pools"]["totalCount"]) == (10, 0)


async def test_lookup_by_id(gateway):
    data = await gateway.data("""{
      found: pool(id: "pool:prod/2") { name }
      missing: pool(id: "pool:prod/9") { name }
      elsewhere: pool(id: "pool:other/2") { name }
      _entities(representations: [{__typename: "ResourcePool", id: "pool:prod/1"}]) {
        ... on ResourcePool { name } } }""")
    assert data == {
        "found": {"name": "serving"},
        "missing": None,
        "elsewhere": None,
        "_entities": [{"name": "training"}],
    }
    [error] = (await gateway.query('{ pool(id: "2") { name } }'))["errors"]
    assert error["extensions"]["code"] == "BAD_USER_INPUT"


async def test_no_backend_is_no_error(site):
    async with site.gateway(clusters=[site.cluster() | {"pools": None}]) as gateway:
        assert await shown(gateway) == {}
        data = await gateway.data("""{ pool(id: "pool:prod/1") { id }
          cluster(id: "prod") { pools { id } availableNodes { name } } }""")
    assert data == {"pool": None, "cluster": {"pools": None, "availableNodes": None}}


async def test_pools_outlast_kubernetes(site):
    await site.kubernetes.stop()
    async with running_gateway(site.settings()) as gateway:
        response = await gateway.query("""{ pool(id: "pool:prod/2") { reported { gpus }
          capacity { total { gpu } } members { name node { id } } } }""")
    assert response["data"]["pool"] == {
        "reported": {"gpus": 8},
        "capacity": None,
        "members": [{"name": "d", "node": None}],
    }
    assert {e["extensions"]["source"] for e in response["errors"]} == {"source:prod/kubernetes"}
