"""Sums that similar products have got wrong."""

import json

import pytest

from gateway.demo.objects import allocated_from, container, node, pod, reservation
from tests.support.pools import Site
from tests.support.saved_fleet import GIB, only_node, saved_fleet, with_uid

PARTS = ("total", "requested", "reserved", "free", "unavailable", "overcommitted")


def ledger(resource):
    return "capacity { " + " ".join(f"{part} {{ n: {resource} }}" for part in PARTS) + " }"


def figures(holder):
    return {part: n for part in PARTS if (n := holder["capacity"][part]["n"])}


async def test_numbers_past_32_bits_are_exact_on_output_and_in_filters():
    query = """query($least: Quantity) { clusterNodes(filter: {minFreeMemory: $least}) {
      items { capacity { total { memory } } } } }"""
    async with saved_fleet(node("n", memory="2052371068Ki")) as gateway:
        for least, count in [(2101627973632, 1), ("2052371068Ki", 1), (2101627973633, 0)]:
            items = (await gateway.data(query, {"least": least}))["clusterNodes"]["items"]
            assert items == [{"capacity": {"total": {"memory": 2101627973632}}}] * count
        literal = "{ clusterNodes(filter: {minFreeMemory: 2101627973632}) { totalCount } }"
        assert await gateway.data(literal) == {"clusterNodes": {"totalCount": 1}}


@pytest.mark.parametrize(("amounts", "cores"), [(["0.5", "1.5", "500m"], 2.5), (["100m"] * 10, 1)])
async def test_sums_of_quantities_are_exact(amounts, cores):
    pods = [pod(f"p{n}", node="n", cpu=cpu) for n, cpu in enumerate(amounts)]
    assert figures(await only_node(ledger("cpu"), node("n"), *pods))["requested"] == cores


async def test_sums_past_64_bits_are_exact():
    nodes = [node(name, memory=str(2**62 + 1)) for name in "abcde"]
    async with saved_fleet(*nodes) as gateway:
        data = await gateway.data("{ capacity { overall { total { memory pods } } } }")
    assert data["capacity"]["overall"]["total"] == {"memory": 5 * (2**62 + 1), "pods": 550}


async def test_a_pod_that_asks_for_absurdly_many_cards_costs_no_node():
    async with saved_fleet(node("n", gpus=8), pod("p", node="n", gpus=2**62)) as gateway:
        data = await gateway.data("{ capacity { overall { requested { gpu } free { gpu } } } }")
    overall = data["capacity"]["overall"]
    assert overall == {"requested": {"gpu": pytest.approx(2**62)}, "free": {"gpu": 0}}


async def test_finished_pods_hold_nothing():
    asks = {"Running": 2, "Pending": 1, "Succeeded": 4, "Failed": 1}
    pods = [pod(phase.lower(), node="n", gpus=n, phase=phase) for phase, n in asks.items()]
    found = await only_node(f"pods {{ name }} {ledger('gpu')}", node("n", gpus=8), *pods)
    assert found["pods"] == [{"name": "pending"}, {"name": "running"}]
    assert figures(found) == {"total": 8, "requested": 3, "free": 5}


def two_containers(*init, **more):
    return {
        "containers": [container("a", cpu=1), container("b", cpu=1)],
        "initContainers": init,
        **more,
    }


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        (two_containers(container("init", cpu=4)), 4),
        (two_containers(container("init", cpu=1)), 2),
        (two_containers(container("s", cpu=1, sidecar=True), container("init", cpu=4)), 5),
        (two_containers(container("init", cpu=4), container("s", cpu=1, sidecar=True)), 4),
        (two_containers(overhead={"cpu": "250m"}), 2.25),
        (two_containers(resources={"requests": {"cpu": "7"}}, overhead={"cpu": "1"}), 8),
    ],
)
async def test_a_pod_asks_for_what_the_scheduler_counts(spec, cores):
    found = await only_node(ledger("cpu"), node("n"), pod("p", node="n", spec=spec))
    assert figures(found)["requested"] == cores


@pytest.mark.parametrize(("reason", "cores"), [("Deferred", 6), ("Infeasible", 2)])
async def test_a_pod_that_is_being_resized_holds_the_larger_size_if_feasible(reason, cores):
    resized = pod("p", node="n", cpu=6)
    old = {"cpu": "2"}
    resized["status"] |= {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [
            {"name": "main", "resources": {"requests": old}, "allocatedResources": old}
        ],
    }
    assert figures(await only_node(ledger("cpu"), node("n"), resized))["requested"] == cores


@pytest.mark.parametrize("state", [{"ready": False}, {"ready": None}, {"unschedulable": True}])
async def test_unusable_nodes_have_nothing_free(state):
    nodes = [node(f"n{n}", gpus=8, **(state if n < 2 else {})) for n in range(8)]
    async with saved_fleet(*nodes) as gateway:
        data = await gateway.data(f'{{ cluster(id: "c") {{ {ledger("gpu")} }} }}')
    assert figures(data["cluster"]) == {"total": 64, "free": 48, "unavailable": 16}


async def test_a_reservation_and_its_pod_count_once():
    held = with_uid(
        reservation("r", gpus=4, node="n", phase="Available", allocated={"nvidia.com/gpu": 3})
    )
    user = pod("p", node="n", gpus=3, annotations=allocated_from(held))
    selection = "reservations { available { gpu } pods { name reservation { name } } }"
    found = await only_node(f"{selection} {ledger('gpu')}", node("n", gpus=8), held, user)
    assert figures(found) == {"total": 8, "requested": 3, "reserved": 1, "free": 4}
    assert found["reservations"] == [
        {"available": {"gpu": 1}, "pods": [{"name": "p", "reservation": {"name": "r"}}]}
    ]


async def test_a_pod_of_an_earlier_reservation_of_the_same_name_is_not_its_user():
    held = with_uid(reservation("r", gpus=4, node="n", phase="Available"))
    earlier = allocated_from({"metadata": {"name": "r", "uid": "gone"}})
    user = pod("p", node="n", gpus=3, annotations=earlier)
    found = await only_node(ledger("gpu"), node("n", gpus=8), held, user)
    assert figures(found) == {"total": 8, "requested": 3, "reserved": 4, "free": 1}


@pytest.mark.parametrize(("phase", "shown"), [("Failed", "EXPIRED"), ("Succeeded", "SUCCEEDED")])
async def test_an_ended_reservation_holds_nothing(phase, shown):
    ended = reservation("r", gpus=4, node="n", phase=phase)
    selection = "reservations { phase allocatable { gpu } available { gpu } }"
    found = await only_node(f"{selection} {ledger('gpu')}", node("n", gpus=8), ended)
    assert figures(found) == {"total": 8, "free": 8}
    assert found["reservations"] == [
        {"phase": shown, "allocatable": {"gpu": 4}, "available": {"gpu": 0}}
    ]


@pytest.mark.parametrize(
    ("reserve", "kept"),
    [
        ({"resources": {"cpu": "2"}}, 2),
        ({"resources": {"cpu": "2"}, "reservedCPUs": "0-3,8"}, 5),
        ({"resources": {"cpu": "2"}, "applyPolicy": "ReservedCPUsOnly"}, 0),
        ("not an object", 0),
    ],
)
async def test_koordinators_node_reserve_is_unavailable(reserve, kept):
    annotations = {"node.koordinator.sh/reservation": json.dumps(reserve)}
    found = await only_node(
        ledger("cpu"), node("n", allocatable={"cpu": 31}, annotations=annotations)
    )
    assert figures(found) == {"total": 32, "free": 31 - kept, "unavailable": 1 + kept}


async def test_promises_beyond_the_total_are_overcommitted_and_free_nothing_elsewhere():
    objects = node("full", cpu=4), node("idle", cpu=4), pod("p", node="full", cpu=6)
    async with saved_fleet(*objects) as gateway:
        data = await gateway.data(f'{{ cluster(id: "c") {{ {ledger("cpu")} }} }}')
    assert figures(data["cluster"]) == {"total": 8, "requested": 6, "free": 4, "overcommitted": 2}


async def test_a_file_without_pods_has_unknown_use_and_makes_totals_unknown():
    query = """{ capacity { overall { total { memory } free { cpu } freeWholeGpus } }
      clusterNodes { items { pods { id } } } placement(input: {requests: {cpu: 1}}) { fits } }"""
    async with saved_fleet(node("n", memory="8Gi"), pods_known=False) as gateway:
        assert await gateway.data(query) == {
            "capacity": {
                "overall": {"total": {"memory": 8 * GIB}, "free": None, "freeWholeGpus": None}
            },
            "clusterNodes": {"items": [{"pods": None}]},
            "placement": {"fits": None},
        }


async def test_a_node_in_two_pools_counts_in_each_and_once_overall(tmp_path):
    query = """{ capacity(filter: {inAnyPool: true}, groupBy: [POOL]) {
      nodeCount overall { total { gpu } } groups { pool { name } capacity { total { gpu } } } } }"""
    async with Site(tmp_path) as site:
        for name in ("first", "second"):
            site.backend.add_pool(name, ["a"])
        async with site.gateway() as gateway:
            report = (await gateway.data(query))["capacity"]
    eight = {"total": {"gpu": 8}}
    assert report == {
        "nodeCount": 1,
        "overall": eight,
        "groups": [{"pool": {"name": name}, "capacity": eight} for name in ("first", "second")],
    }


async def test_the_same_name_in_two_clusters_is_two_nodes_and_no_join_crosses():
    def cluster(name):
        held = reservation(f"of-{name}", cpu=1, node="node-1", phase="Available")
        return [node("node-1"), pod(f"in-{name}", node="node-1"), held]

    query = """{ clusterNodes { items { id cluster { id }
      pods { name node { id } } reservations { name node { id } } } } }"""
    async with saved_fleet(east=cluster("east"), west=cluster("west")) as gateway:
        items = (await gateway.data(query))["clusterNodes"]["items"]
    assert items == [
        {
            "id": f"node:{name}/node-1",
            "cluster": {"id": name},
            "pods": [{"name": f"in-{name}", "node": {"id": f"node:{name}/node-1"}}],
            "reservations": [{"name": f"of-{name}", "node": {"id": f"node:{name}/node-1"}}],
        }
        for name in ("east", "west")
    ]
