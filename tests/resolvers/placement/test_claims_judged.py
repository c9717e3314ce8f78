"""The count of pods with DRA claims against the number that the real kube-scheduler binds."""

import asyncio
import os
import random
from collections import Counter

from gateway.demo.objects import node, pod
from resolvers.kubernetes.kinds.device_class import DEVICE_CLASSES
from resolvers.kubernetes.kinds.node import NODES
from resolvers.kubernetes.kinds.pod import PODS
from resolvers.kubernetes.kinds.resource_claim import RESOURCE_CLAIMS
from resolvers.kubernetes.kinds.resource_claim_template import CLAIM_TEMPLATES
from resolvers.kubernetes.kinds.resource_slice import RESOURCE_SLICES
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over
from tests.support.random_devices import (
    device_classes,
    random_claim_spec,
    random_claims,
    random_devices,
    random_share_spec,
)

FLEETS = int(os.environ.get("JUDGED_FLEETS", "5"))
FIRST_SEED = int(os.environ.get("JUDGED_SEED", "0"))
# Offered beyond our count, so that a count that is too low shows too.
SPARE_PODS = 2
GPU = "nvidia.com/gpu"
PLACE = """query($pod: ID!) { placement(input: {likePod: $pod}) {
  options { minReplicas maxReplicas certainty } } }"""


def random_fleet(chance, fleet, random_spec):
    """Its objects, and the requests and spec of a job."""
    objects = device_classes(GPU)
    for name in (f"{fleet}-{n}" for n in range(chance.randint(2, 4))):
        devices = random_devices(chance, name)
        cards = 0 if devices else 4
        objects += [node(name, gpus=cards, resources={"pods": chance.choice([3, 9, 9])}), *devices]
    if chance.random() < 0.12:
        return objects, {GPU: chance.choice([1, 2, 3])}, {}
    claims, entries = random_claims(chance, fleet, random_spec=random_spec)
    return objects + claims, {"cpu": "100m"}, {"resourceClaims": entries}


def has_caught_up(gateway, objects):
    snapshot = gateway.fleet.clusters["test"].mirror.snapshot
    for kind in (NODES, PODS, RESOURCE_SLICES, DEVICE_CLASSES, CLAIM_TEMPLATES, RESOURCE_CLAIMS):
        made = {each["metadata"]["name"]: each for each in objects if each["kind"] == kind.name}
        seen = {each.name: each for each in (snapshot[kind] or {}).values()}
        assert made.keys() <= seen.keys()
        if kind is RESOURCE_CLAIMS:
            assert all(seen[name].devices for name, each in made.items() if "status" in each)
        else:
            assert len(seen) == len(made)
    return True


async def our_answer(gateway, fleet, objects):
    await eventually(lambda: has_caught_up(gateway, objects))
    data = await gateway.data(PLACE, {"pod": f"pod:test/default/{fleet}"})
    [option] = data["placement"]["options"]
    assert option["certainty"] != "UPPER_BOUND", fleet
    return option


def bound_when_settled(api_server, fleet, offered):
    listed = api_server.http.get("/api/v1/pods", params={"labelSelector": f"replica={fleet}"})
    pods = listed.json()["items"]
    waiting = [each for each in pods if not each["spec"].get("nodeName")]
    assert len(pods) == offered and all(each["status"].get("conditions") for each in waiting)
    return offered - len(waiting)


async def judge(gateway, api_server, seed, random_spec=random_claim_spec):
    fleet = f"fleet-{seed}"
    objects, requests, spec = random_fleet(random.Random(seed), fleet, random_spec)
    # On a node that does not exist, it counts for nothing.
    example = pod(fleet, requests=requests, spec=spec | {"nodeName": "elsewhere"})
    await asyncio.to_thread(api_server.create, *objects, example)
    ours = await our_answer(gateway, fleet, [*objects, example])
    least, most = ours["minReplicas"], ours["maxReplicas"]
    replicas = [
        pod(f"{fleet}-new-{n}", requests=requests, labels={"replica": fleet}, spec=spec)
        for n in range(most + SPARE_PODS)
    ]
    for each in replicas:
        del each["status"]
    await asyncio.to_thread(api_server.create, *replicas)

    def the_scheduler_agrees():
        bound = bound_when_settled(api_server, fleet, len(replicas))
        assert least <= bound <= most, f"seed {seed}"

    try:
        await eventually(the_scheduler_agrees, timeout=10, interval=0.05)
    except AssertionError:
        # A pod that was refused before the scheduler saw every slice may wait minutes for a retry.
        more = [
            each | {"metadata": each["metadata"] | {"name": f"{fleet}-late-{n}"}}
            for n, each in enumerate(replicas)
        ]
        await asyncio.to_thread(api_server.create, *more)
        replicas += more
        await eventually(the_scheduler_agrees, timeout=30, interval=0.05)
    await asyncio.to_thread(api_server.wipe)
    return ours["certainty"], most


async def test_the_scheduler_binds_as_many_as_we_count(api_server, scheduler, claim_controller):
    async with gateway_over(api_server.settings) as gateway:
        results = [await judge(gateway, api_server, FIRST_SEED + n) for n in range(FLEETS)]
    certainties, counts = Counter(each for each, _ in results), [most for _, most in results]
    print(f"{FLEETS} fleets: {dict(certainties)}, {counts.count(0)} with room for none")
    assert certainties["EXACT"] > FLEETS / 2
    assert len(set(counts)) >= 3


async def test_it_binds_as_many_shares_of_a_device_as_we_count(api_server, claim_controller):
    seeds = range(FIRST_SEED, FIRST_SEED + FLEETS // 2 + 1)
    with api_server.scheduler(consumable_capacity=True):
        async with gateway_over(api_server.settings) as gateway:
            results = [await judge(gateway, api_server, seed, random_share_spec) for seed in seeds]
    print(f"{len(seeds)} fleets with shares: {dict(Counter(each for each, _ in results))}")
    assert any(most > 1 for _, most in results)
