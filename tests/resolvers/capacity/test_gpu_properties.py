"""What must hold for nodes that mix schemes, labels, DRA and resources that nothing knows."""

import asyncio
import copy
import json
import os
from math import isclose
from random import Random

import pytest

from gateway.demo import devices
from gateway.demo.objects import allocated_from, node, pod, reservation
from tests.support import counted
from tests.support.counted import hami_card, nvidia, percent
from tests.support.saved_fleet import hami_pod, saved_fleet, with_uid

SEEDS = range(int(os.environ.get("GPU_PROPERTY_SEEDS", "3")))
NODES = 150
SIDES = ("total", "overcommitted", "requested", "reserved", "free", "unavailable")
QUERY = """{
  clusterNodes(first: 1000) { items { name
    gpu { model product memoryPerCard cards { uuid memoryUsed } }
    capacity { SIDES freeWholeGpus uncountedGpuNodes } pods { name requests { gpu } } } }
  capacity { overall { SIDES freeWholeGpus uncountedGpuNodes } }
  findings(first: 1000) { items { kind gpus message node { name } } }
  whole: placement(input: {requests: {gpus: 1}}) { options { maxReplicas } }
  large: placement(input: {requests: {gpus: 1}, nodes: {minGpuMemory: "20Gi"}}) { ...most }
  hami: placement(input: {requests: {gpuMemory: "11Gi"}}) { ...most }
  koordinator: placement(input: {requests: {other: [{name: "koordinator.sh/gpu", quantity: 30}]},
    podLabels: [{key: "team", value: "ml"}]}) { ...most }
} fragment most on PlacementReport { options { maxReplicas } }""".replace(
    "SIDES", " ".join(f"{side} {{ gpu }}" for side in SIDES)
)
ACCELERATORS = [
    *({"nvidia.com/gpu": units} for units in (1, 3, 4, 8, 28)),
    {"nvidia.com/gpu.shared": 8},
    {"nvidia.com/mig-1g.10gb": 7, "nvidia.com/mig-3g.40gb": 2},
    {"nvidia.com/mig-9x": 2},
    {"amd.com/gpu": 8},
    {"amd.com/cpx_nps4": 32},
    {"nvidia.com/gpu": 4, "koordinator.sh/gpu": 400, **percent(400)},
    {"koordinator.sh/gpu": 400, **percent(400)},
    {"huawei.com/Ascend910": 8},
    {"volcano.sh/vgpu-number": 80},
]
OTHER_DEVICES = [{}, {"rdma/gpu_ib": 8}, {"vpc.amazonaws.com/efa": 32, "example.com/dongle": 1}]
LABELS = [
    *(nvidia(count=count) for count in (1, 4, 8)),
    nvidia(replicas=4, sharing_strategy="time-slicing"),
    nvidia(replicas=1, sharing_strategy="none"),
    nvidia(product="NVIDIA-H100-80GB-HBM3", memory=81559),
    nvidia(product="NVIDIA-A100-SXM4-80GB-MIG-1g.10gb"),
    nvidia(product="NVIDIA-A10-4Q"),
    nvidia(memory=4096),
    {"gpu.nvidia.com/class": "A40", "gpu.nvidia.com/count": "8"},
    {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"},
    {"amd.com/compute-memory-partition": "cpx_nps4"},
]
CARDS = [{}, {}, {"health": False}, {"mode": "mig"}, {"mebibytes": 15360, "product": "Tesla T4"}]


def some(random, choices, most):
    return {
        k: v for each in random.sample(choices, random.randint(0, most)) for k, v in each.items()
    }


def machine(random, name):
    """A node and what is on it. Pods whose names start with "claims" hold a GPU through DRA."""
    resources, annotations = some(random, ACCELERATORS, 2), {}
    if random.random() < 0.3:
        cards = [hami_card(n, **random.choice(CARDS)) for n in range(random.randint(1, 4))]
        vendor = random.choice(["nvidia", "nvidia", "amd"])
        annotations[f"hami.io/node-{vendor}-register"] = json.dumps(cards)
        annotations["hami.io/device-cordon"] = random.choice(["", "GPU-1"])
        if random.random() < 0.8:
            resources[random.choice([f"{vendor}.com/gpu", "nvidia.com/vgpu"])] = 10 * len(cards)
    made = node(
        name,
        resources=resources | random.choice(OTHER_DEVICES),
        allocatable={key: n // 2 for key, n in resources.items() if random.random() < 0.1},
        labels=some(random, LABELS, 2),
        annotations=annotations,
        unschedulable=random.random() < 0.1,
    )
    objects = [made, *users(random, name, resources)]
    return objects + (published(random, name) if random.random() < 0.25 else [])


def users(random, name, resources):
    shape = random.choice([{"nvidia.com/gpu": 2}, percent(50), {"koordinator.sh/gpu": 200}])
    held = with_uid(
        reservation(name, requests=shape, node=name, phase="Available", owner_labels={"team": "ml"})
    )
    objects = [held] * (random.random() < 0.3)
    for number in range(random.randint(0, 5)):
        card, part = random.randrange(4), random.choice([10, 25, 60, 100])
        made = random.choice(
            [
                pod("", requests={key: 1 for key in resources if random.random() < 0.7}),
                pod("", requests=percent(part)),
                hami_pod("", (card, 150 * part, random.choice([0, part]))),
                counted.koordinator_pod("", [card], part, random.choice([10, 50])),
                counted.kai_pod("", random.choice("ab") * card, {"gpu-fraction": str(part / 100)}),
                counted.kai_holder("a"),
                pod("", gpus=1, annotations={"hami.io/vgpu-devices-allocated": "?"}),
            ]
        )
        made["metadata"]["name"], made["spec"]["nodeName"] = f"{name}-{number}", name
        if random.random() < 0.3:
            made["metadata"].setdefault("annotations", {}).update(allocated_from(held))
        objects.append(made)
    return objects


def published(random, name):
    kinds = [("NVIDIA H100 80GB HBM3", "81559Mi"), ("Tesla T4", "15Gi")][: random.randint(1, 2)]
    cards = [devices.nvidia_card(name, n, *random.choice(kinds)) for n in range(4)]
    driver = random.choice([devices.NVIDIA] * 5 + ["tpu.example.com"])
    pool = {"name": name, "generation": 1, "resourceSliceCount": 2}
    slices = [devices.resource_slice(name, cards[n::2], driver, part=n, pool=pool) for n in (0, 1)]
    claim = devices.allocated_claim(name, name, ["gpu-0", "gpu-3"], driver)
    user = pod(f"claims-{name}", node=name, spec=devices.using(name))
    return [each for each in (*slices, claim, user) if random.random() < 0.9]


def shuffled(random, objects):
    objects = copy.deepcopy(objects)
    for each in objects:
        random.shuffle(each["spec"].get("devices", []) if each["kind"] == "ResourceSlice" else [])
        for key, text in (annotations := each["metadata"].get("annotations", {})).items():
            if key.endswith("-register"):
                annotations[key] = json.dumps(random.sample(cards := json.loads(text), len(cards)))
        for part in ("capacity", "allocatable") if each["kind"] == "Node" else ():
            amounts = list(each["status"][part].items())
            each["status"][part] = dict(random.sample(amounts, len(amounts)))
    return random.sample(objects, len(objects))


async def answer(objects):
    async with saved_fleet(*objects) as gateway:
        data = await gateway.data(QUERY)
    for each in data["clusterNodes"]["items"]:
        each["pods"].sort(key=lambda one: one["name"])
    return json.loads(json.dumps(data), parse_float=lambda text: round(float(text), 5))


@pytest.fixture(scope="module", params=SEEDS)
def fleet(request):
    random = Random(request.param)
    objects = [each for n in range(NODES) for each in machine(random, f"n{n}")]
    return objects, asyncio.run(answer(objects))


def test_the_cards_add_up(fleet):
    _, data = fleet
    capacities = [each["capacity"] for each in data["clusterNodes"]["items"]]
    known = [each for each in capacities if each["total"]["gpu"] is not None]
    assert NODES / 4 < len(known) < NODES
    for each in (*known, overall := data["capacity"]["overall"]):
        cards = [each[side]["gpu"] for side in SIDES]
        assert min(cards) >= 0 and isclose(sum(cards[:2]), sum(cards[2:]), abs_tol=1e-4)
        assert 0 <= each["freeWholeGpus"] <= each["free"]["gpu"] <= each["total"]["gpu"]
    for side in SIDES:
        assert isclose(overall[side]["gpu"], sum(e[side]["gpu"] for e in known), abs_tol=1e-3)
    assert data["whole"]["options"][0]["maxReplicas"] <= overall["freeWholeGpus"]


def test_the_order_of_cards_slices_and_pods_changes_nothing(fleet):
    objects, data = fleet
    again = asyncio.run(answer(shuffled(Random(0), objects)))
    for ours, theirs in zip(*(d["clusterNodes"]["items"] for d in (data, again)), strict=True):
        assert ours == theirs
    assert again == data


def test_no_accelerator_reads_zero_without_a_finding(fleet):
    objects, data = fleet
    findings = [(f["kind"], f["node"]["name"]) for f in data["findings"]["items"] if f["node"]]
    flagged = {name for kind, name in findings if kind == "GPUS_NOT_COUNTED"}
    names = {"nvidia.com/vgpu", *(name for each in ACCELERATORS for name in each)}
    nodes = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
    with_slices = {each["spec"]["nodeName"] for each in objects if each["kind"] == "ResourceSlice"}
    for each in data["clusterNodes"]["items"]:
        name, capacity = each["name"], each["capacity"]
        has_some = names & nodes[name]["status"]["capacity"].keys() or name in with_slices
        assert not has_some or capacity["total"]["gpu"] or name in flagged
        assert capacity["uncountedGpuNodes"] == (name in flagged)
        assert capacity["total"]["gpu"] is not None or name in flagged
        for user in each["pods"]:
            if user["name"].startswith("claims"):
                assert user["requests"]["gpu"] or (
                    user["requests"]["gpu"] is None and name in flagged
                )
    assert data["capacity"]["overall"]["uncountedGpuNodes"] == len(flagged)


def test_other_devices_change_nothing(fleet):
    objects, data = copy.deepcopy(fleet)
    for each in objects:
        for part in ("capacity", "allocatable") if each["kind"] == "Node" else ():
            each["status"][part] |= {"rdma/hca": "4", "nvidia.com/hostdev": "20"}
    assert asyncio.run(answer(objects)) == data
