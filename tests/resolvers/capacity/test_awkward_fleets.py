"""Objects that are odd, but that an API server stores."""

import pytest

from gateway.demo.objects import container, node, pod, reservation
from resolvers.capacity import accounting
from resolvers.kubernetes.mirror import inventory
from tests.support.saved_fleet import hami_node_annotations, hami_pod, only_node, saved_fleet

GPU = "nvidia.com/gpu"
LARGEST_INT = 2**31 - 1
NIC = "networking.gke.io.networks/gpu-net-1"
FREE = "capacity { requested { gpu } free { gpu } freeWholeGpus }"


async def answer(query, *objects, **clusters):
    async with saved_fleet(*objects, **clusters) as gateway:
        return await gateway.data(query)


async def findings(*objects):
    found = await answer("{ findings { items { kind gpus } } }", *objects)
    return [tuple(each.values()) for each in found["findings"]["items"]]


async def replicas_like_p(*objects):
    query = '{ placement(input: {likePod: "pod:c/default/p"}) { options { maxReplicas } } }'
    return (await answer(query, *objects))["placement"]["options"][0]["maxReplicas"]


@pytest.mark.parametrize("beside", [NIC, "rdma/gpu_rdma", "nvidia.com/gpumem", "x.io/gpu-license"])
async def test_a_pods_cards_count_whatever_it_asks_for_beside_them(beside):
    user = pod("p", node="n", gpus=8, requests={beside: 1})
    found = await only_node(FREE, node("n", gpus=8, resources={beside: 1}), user)
    assert found["capacity"] == {"requested": {"gpu": 8}, "free": {"gpu": 0}, "freeWholeGpus": 0}


async def test_a_network_named_after_gpus_is_no_gpu():
    query = """{ clusterNodes(filter: {hasGpu: true}) { items { name } }
      placement(input: {requests: {gpus: 8, other: [{name: "NIC", quantity: 1}]}}) { fits } }"""
    nodes = node("cpu", resources={NIC: 1}), node("gpu", gpus=8, resources={NIC: 1})
    assert await answer(query.replace("NIC", NIC), *nodes) == {
        "clusterNodes": {"items": [{"name": "gpu"}]},
        "placement": {"fits": True},
    }


async def test_cards_that_a_second_plugin_hands_out_are_a_finding():
    both = node("n", gpus=8, resources={"volcano.sh/vgpu-number": 80})
    user = pod("p", node="n", requests={"volcano.sh/vgpu-number": 1})
    assert await findings(both) == []
    assert await findings(both, user) == [("GPUS_NOT_COUNTED", None)]


async def test_koordinators_names_and_the_vendors_are_the_same_cards():
    percents = {"koordinator.sh/gpu-core": 400, "koordinator.sh/gpu-memory-ratio": 400}
    shared = node("n", gpus=4, resources=percents)
    half = pod("p", requests=dict.fromkeys(percents, 50))
    assert await replicas_like_p(shared, half, pod("whole", node="n", gpus=3)) == 2
    held = reservation(
        "r", gpus=2, requests=dict.fromkeys(percents, 200), node="n", phase="Available"
    )
    assert (await only_node(FREE, shared, held))["capacity"]["free"] == {"gpu": 2}


async def test_hamis_priority_is_a_setting_that_no_node_runs_out_of():
    card = node("n", gpus=10, annotations=hami_node_annotations(1, memory=10000))
    asked = {"nvidia.com/gpumem": 2500, "nvidia.com/priority": 1}
    assert await replicas_like_p(card, pod("p", gpus=1, requests=asked)) == 4


async def test_a_pod_with_two_hami_containers_is_like_its_shares_and_not_their_sum():
    cards = node("n", gpus=20, annotations=hami_node_annotations(2, memory=10000))
    user = hami_pod("p", (0, 2500, 0), (1, 2500, 0))
    each = {"nvidia.com/gpumem": 2500}
    user["spec"]["containers"] = [container(name, gpus=1, requests=each) for name in "ab"]
    assert await replicas_like_p(cards, user) == 3


@pytest.mark.parametrize(("sidecar", "used"), [(True, 0.5), (False, 0.3)])
async def test_a_hami_sidecar_holds_its_share_beside_the_others(sidecar, used):
    given = {"hami.io/vgpu-devices-allocated": "GPU-0,NVIDIA,2000,0:;GPU-0,NVIDIA,3000,0:;"}
    early = {"initContainers": [container("early", gpus=1, sidecar=sidecar)]}
    card = node("n", gpus=10, annotations=hami_node_annotations(1, memory=10000))
    found = await only_node(FREE, card, pod("p", node="n", gpus=1, annotations=given, spec=early))
    assert found["capacity"]["requested"] == {"gpu": used}


async def test_absurd_gpu_figures_fail_no_field():
    query = """{ capacity(groupBy: [CLUSTER]) { overall { freeWholeGpus total { memory } }
        groups { freeGpuBlocks { gpus } } }
      clusterNodes { items { gpu { resources { requested } cards { corePercentUsed } } } } }"""
    objects = [
        node("absurd", gpus=3 * 10**9, memory="7Ei"),
        node("n", gpus=10, memory="7Ei", annotations=hami_node_annotations(1)),
        node("sane", gpus=8, memory="7Ei"),
        hami_pod("forged", (0, 1, LARGEST_INT), (0, 1, LARGEST_INT)),
        pod("greedy", node="n", gpus=3 * 10**9),
    ]
    data = await answer(query, *objects)
    assert data["capacity"]["overall"] == {"freeWholeGpus": 8, "total": {"memory": 21 * 2**60}}
    assert data["clusterNodes"]["items"][1]["gpu"] == {
        "resources": [{"requested": LARGEST_INT}],
        "cards": [{"corePercentUsed": LARGEST_INT}],
    }


async def test_the_end_of_time_in_another_zone_is_still_a_time():
    forever = reservation("r", cpu=1, spec={"expires": "9999-12-31T23:59:59-08:00"})
    data = await answer("{ reservations { items { expiresAt } } }", forever)
    assert data["reservations"]["items"] == [{"expiresAt": "9999-12-31T23:59:59Z"}]


async def test_paging_crosses_clusters_whose_names_begin_alike():
    query = """query($after: String) { clusterNodes(first: 1, after: $after) {
      items { id } pageInfo { endCursor } } }"""
    seen, after = [], None
    async with saved_fleet(**{name: [node("n")] for name in ("a", "a-b", "a1")}) as gateway:
        for _ in range(3):
            page = (await gateway.data(query, {"after": after}))["clusterNodes"]
            seen += [each["id"] for each in page["items"]]
            after = page["pageInfo"]["endCursor"]
    assert seen == ["node:a-b/n", "node:a/n", "node:a1/n"]


async def test_a_node_that_cannot_be_computed_costs_only_itself(monkeypatch, caplog):
    def compute(each, *rest):
        return 1 / 0 if each.name == "bad" else accounting.compute_capacity(each, *rest)

    monkeypatch.setattr(inventory, "compute_capacity", compute)
    query = "{ capacity { nodeCount overall { free { gpu } } } findings { items { kind } } }"
    data = await answer(query, node("bad", gpus=8), node("good", gpus=4))
    assert data["capacity"] == {"nodeCount": 1, "overall": {"free": {"gpu": 4}}}
    assert data["findings"]["items"] == [{"kind": "MALFORMED_RECORD"}]
    assert "left out node 'bad' of c" in caplog.text


async def test_a_malformed_record_keeps_its_findings_id_when_another_is_mended():
    a, b = (reservation(name, cpu=1, spec={"ttl": "7d"}) for name in "ab")
    query = "{ findings { items { id message } } }"
    [alone] = (await answer(query, b))["findings"]["items"]
    assert alone in (await answer(query, a, b))["findings"]["items"]


async def test_more_pod_slots_than_an_int_holds_fail_no_sum():
    query = '{ capacity { overall { total { pods amount(name: "pods") } } } }'
    data = await answer(query, *[node(name, resources={"pods": "2G"}) for name in "ab"])
    assert data["capacity"]["overall"]["total"] == {"pods": LARGEST_INT, "amount": 4e9}
