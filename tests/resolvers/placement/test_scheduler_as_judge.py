"""`maxReplicas` against the number of such pods that the real kube-scheduler binds."""

import asyncio
import os
import random

from gateway.demo.objects import container, node, pod, taint
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over

FLEETS = int(os.environ.get("JUDGED_FLEETS", "6"))
# Offered beyond our count, so that a count that is too low shows too.
SPARE_PODS = 3
EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
CORDON = "node.kubernetes.io/unschedulable"
COUNTS = """query($labels: LabelSelector) { clusterNodes(filter: {labels: $labels}) { totalCount }
  pods(filter: {labels: $labels}) { totalCount } }"""
PLACE = "query($input: PlacementInput!) { placement(input: $input) { options { maxReplicas } } }"


def random_node(chance, name, fleet):
    taints = [
        taint(key, chance.choice(["x", "y", None]), chance.choice(list(EFFECTS)))
        for key in ("team", "spot")
        if chance.random() < 0.25
    ]
    ready, cordoned = chance.random() < 0.9, chance.random() < 0.15
    # The node controller's work, which does not run here.
    taints += [] if ready else [taint("node.kubernetes.io/not-ready")]
    cores, cards = chance.choice([8, 16, 48]), chance.choice([0, 4, 8, 8])
    failed = {"nvidia.com/gpu": cards - 1} if cards and chance.random() < 0.2 else {}
    return node(
        name,
        cpu=cores,
        memory=chance.choice(["32Gi", "100G", "263921452Ki"]),
        gpus=cards,
        resources={"pods": chance.choice([4, 7, 12]), "rdma/hca": chance.choice([0, 3, 8])},
        allocatable={"cpu": f"{cores * 1000 - chance.choice([0, 90, 1500])}m", **failed},
        labels={"fleet": fleet, "disk": chance.choice(["ssd", "ssd", "hdd"])},
        taints=taints,
        ready=ready,
        unschedulable=cordoned,
    )


def running_pod(chance, name, node_name, fleet):
    def part(name, **options):
        cpu, memory = chance.choice(["100m", "0.5", "2"]), chance.choice(["129e6", "1.5Gi", "9G"])
        return container(name, cpu=cpu, memory=memory, gpus=chance.choice([0, 0, 0, 1]), **options)

    inits = [part(f"init-{n}", sidecar=chance.random() < 0.5) for n in range(chance.randint(0, 2))]
    spec = {"containers": [part("main")], "initContainers": inits}
    if chance.random() < 0.15:
        spec["resources"] = {"requests": {"cpu": "7", "memory": "27G"}}
    phase = chance.choice(["Running", "Running", "Pending", "Succeeded", "Failed"])
    return pod(name, node=node_name, phase=phase, labels={"fleet": fleet}, spec=spec)


def random_job(chance, fleet):
    """As a pod's requests and spec."""
    requests = {
        "cpu": chance.choice(["250m", "1", "3", "7.5"]),
        "memory": chance.choice(["1Gi", "6G", "20Gi"]),
    }
    extras = {
        "nvidia.com/gpu": (0.6, [1, 1, 2, 4]),
        "rdma/hca": (0.2, [1, 2]),
        "ephemeral-storage": (0.2, ["150Gi"]),
    }
    requests |= {
        n: chance.choice(sizes) for n, (odds, sizes) in extras.items() if chance.random() < odds
    }
    tolerations = [
        {"key": key}
        | chance.choice([{"operator": "Exists"}, {"operator": "Equal", "value": "x"}])
        | chance.choice([{}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute"}])
        for key in ("team", "spot", CORDON)
        if chance.random() < 0.5
    ]
    selector = {"fleet": fleet} | chance.choice([{}, {}, {"disk": "ssd"}])
    return requests, {"nodeSelector": selector, "tolerations": tolerations}


def as_question(requests, spec):
    other = dict(requests)
    own = {
        "cpu": other.pop("cpu"),
        "memory": other.pop("memory"),
        "gpus": other.pop("nvidia.com/gpu", 0),
    }
    return {
        "requests": own | {"other": [{"name": name, "quantity": n} for name, n in other.items()]},
        "nodes": {
            "labels": ",".join(f"{key}={value}" for key, value in spec["nodeSelector"].items())
        },
        "tolerations": [
            {
                "key": each["key"],
                "value": each.get("value"),
                "effect": EFFECTS.get(each.get("effect")),
            }
            for each in spec["tolerations"]
        ],
    }


async def our_counts(gateway, api_server, chance, fleet, requests, spec):
    """By the job's figures, and by a pod like it that no scheduler will touch."""
    names = [f"{fleet}-{n}" for n in range(chance.randint(4, 9))]
    pods = [running_pod(chance, f"{fleet}-old-{n}", chance.choice(names), fleet) for n in range(12)]
    example = pod(
        fleet, requests=requests, labels={"fleet": fleet}, spec=spec | {"schedulerName": "none"}
    )
    nodes = [random_node(chance, name, fleet) for name in names]
    await asyncio.to_thread(api_server.create, *nodes, *pods)
    # Last, so that seeing it means having seen every change to the others.
    await asyncio.to_thread(api_server.create, example)
    unfinished = 1 + sum(each["status"]["phase"] in ("Running", "Pending") for each in pods)
    questions = as_question(requests, spec), {"likePod": f"pod:test/default/{fleet}"}

    async def counts():
        seen = await gateway.data(COUNTS, {"labels": f"fleet={fleet}"})
        assert [each["totalCount"] for each in seen.values()] == [len(names), unfinished]
        reports = [await gateway.data(PLACE, {"input": each}) for each in reversed(questions)]
        return [report["placement"]["options"][0]["maxReplicas"] for report in reports]

    return await eventually(counts)


def verdict(api_server, fleet):
    """How many replicas are bound, and how many were refused."""
    listed = api_server.http.get("/api/v1/pods", params={"labelSelector": f"replica={fleet}"})
    pods = listed.json()["items"]
    waiting = [each for each in pods if not each["spec"].get("nodeName")]
    return len(pods) - len(waiting), sum(bool(each["status"].get("conditions")) for each in waiting)


async def judge(gateway, api_server, seed):
    chance, fleet = random.Random(seed), f"fleet-{seed}"
    requests, spec = random_job(chance, fleet)
    by_example, count = await our_counts(gateway, api_server, chance, fleet, requests, spec)
    assert by_example == count, f"seed {seed}"
    replicas = [
        pod(f"{fleet}-new-{n}", requests=requests, labels={"replica": fleet}, spec=spec)
        for n in range(count + SPARE_PODS)
    ]
    for each in replicas:
        del each["status"]
    await asyncio.to_thread(api_server.create, *replicas)

    def the_scheduler_agrees():
        assert verdict(api_server, fleet) == (count, SPARE_PODS), f"seed {seed}"

    await eventually(the_scheduler_agrees, timeout=60, interval=0.05)
    await asyncio.to_thread(api_server.wipe)
    return count


async def test_max_replicas_is_what_the_scheduler_binds(api_server, scheduler):
    async with gateway_over(api_server.settings) as gateway:
        counts = [await judge(gateway, api_server, seed) for seed in range(FLEETS)]
    print(f"{FLEETS} fleets, {sum(counts)} pods bound, {counts.count(0)} fleets with room for none")
    assert len(set(counts)) >= 5
