"""The count of pods with DRA claims against the number that the real kube-scheduler binds."""

import asyncio
import os
import random
from collections import Counter
from itertools import takewhile

from gateway.demo.objects import node, pod
from tests.support.gateway import eventually
from tests.support.judging import has_caught_up, offer_in_turn
from tests.support.one_cluster import gateway_over
from tests.support.random_devices import (
    device_classes,
    random_claim_spec,
    random_claims,
    random_devices,
    random_share_spec,
)

FLEETS = int(os.environ.get("JUDGED_FLEETS", "3"))
FIRST_SEED = int(os.environ.get("JUDGED_SEED", "0"))
GPU = "nvidia.com/gpu"
PLACE = """query($pod: ID!) { placement(input: {likePod: $pod}) {
  options { minReplicas maxReplicas certainty } } }"""


def random_fleet(chance, fleet, shares):
    """Its objects, and the requests and spec of a job."""
    objects = device_classes(GPU)
    for name in (f"{fleet}-{n}" for n in range(chance.randint(2, 4))):
        devices = random_devices(chance, name)
        cards = 0 if devices else 4
        objects += [node(name, gpus=cards, resources={"pods": chance.choice([3, 9, 9])}), *devices]
    if chance.random() < 0.12:
        # A scheduler that allocates shares can crash on a request for several devices.
        return objects, {GPU: 1 if shares else chance.choice([1, 2, 3])}, {}
    random_spec = random_share_spec if shares else random_claim_spec
    claims, entries = random_claims(chance, fleet, random_spec=random_spec)
    return objects + claims, {"cpu": "100m"}, {"resourceClaims": entries}


async def our_answer(gateway, api_server, fleet):
    await eventually(lambda: has_caught_up(gateway, api_server))
    data = await gateway.data(PLACE, {"pod": f"pod:test/default/{fleet}"})
    [option] = data["placement"]["options"]
    assert option["certainty"] != "UPPER_BOUND", fleet
    return option


def count_bound(api_server, replicas, *, shares):
    """A running scheduler may see a pod before a slice or claim. A new one lists them all first."""
    with api_server.scheduler(consumable_capacity=shares):
        return sum(takewhile(bool, offer_in_turn(api_server, replicas)))


async def judge(gateway, api_server, seed, *, shares=False):
    fleet = f"fleet-{seed}"
    objects, requests, spec = random_fleet(random.Random(seed), fleet, shares)
    # On a node that does not exist, it counts for nothing.
    example = pod(fleet, requests=requests, spec=spec | {"nodeName": "elsewhere"})
    await asyncio.to_thread(api_server.create, *objects, example)
    ours = await our_answer(gateway, api_server, fleet)
    least, most = ours["minReplicas"], ours["maxReplicas"]
    # One beyond our count, so that a count that is too low shows too.
    replicas = [pod(f"{fleet}-new-{n}", requests=requests, spec=spec) for n in range(most + 1)]
    bound = await asyncio.to_thread(count_bound, api_server, replicas, shares=shares)
    assert least <= bound <= most, f"seed {seed}: it bound {bound}, and we said {ours}"
    await asyncio.to_thread(api_server.wipe)
    return ours["certainty"], most


async def test_the_scheduler_binds_as_many_as_we_count(api_server, claim_controller):
    async with gateway_over(api_server.settings) as gateway:
        results = [await judge(gateway, api_server, FIRST_SEED + n) for n in range(FLEETS)]
    certainties, counts = Counter(each for each, _ in results), [most for _, most in results]
    print(f"{FLEETS} fleets: {dict(certainties)}, {counts.count(0)} with room for none")
    assert certainties["EXACT"] > FLEETS / 2
    assert len(set(counts)) >= 3


async def test_it_binds_as_many_shares_of_a_device_as_we_count(api_server, claim_controller):
    seeds = range(FIRST_SEED, FIRST_SEED + FLEETS // 2 + 1)
    async with gateway_over(api_server.settings) as gateway:
        results = [await judge(gateway, api_server, seed, shares=True) for seed in seeds]
    print(f"{len(seeds)} fleets with shares: {dict(Counter(each for each, _ in results))}")
    assert any(most > 1 for _, most in results)
