"""Verdicts on masters and workers, against the real scheduler and against every possible order."""

import asyncio
import os
import random
from functools import cache

from gateway.demo.objects import node, pod
from tests.support.gateway import eventually
from tests.support.manifests import HOST, affinity, ask, counts, job_set, template
from tests.support.one_cluster import gateway_over
from tests.support.saved_fleet import saved_fleet

FLEETS = int(os.environ.get("JUDGED_FLEETS", "6"))


def random_case(seed):
    """Nodes as cores and cards; sets as replicas, cores, cards and what keeps their pods apart."""
    chance = random.Random(seed)
    nodes = [
        (chance.choice([8, 16, 16]), chance.choice([0, 4, 8, 8]))
        for _ in range(chance.randint(2, 4))
    ]
    apart = chance.choice([None, None, None, "port", "affinity"])
    sets = [
        (count, chance.choice([1, 2, 7, 8]), chance.choice(cards), chance.choice([None, apart]))
        for count, cards in [(1, [0, 0, 4]), (chance.randint(1, 4), [2, 4, 8]), (2, [0, 1, 4])]
    ]
    return nodes, sets[: chance.choice([2, 2, 3])]


def as_objects(nodes, sets, fleet):
    names = [f"{fleet}-{n}" for n in range(len(nodes))]
    machines = [
        node(name, cpu=cpu, gpus=gpus, labels={HOST: name, "fleet": fleet})
        for name, (cpu, gpus) in zip(names, nodes, strict=True)
    ]
    rule = {"affinity": affinity("podAntiAffinity", HOST, {"fleet": fleet})}
    extras = {None: {}, "port": {"ports": [80]}, "affinity": rule}
    common = {"labels": {"fleet": fleet}, "nodeSelector": {"fleet": fleet}}
    return machines, [(n, template(c, g, **common, **extras[x])) for n, c, g, x in sets]


def every_ending(nodes, sets):
    """How many of each set can be bound when the scheduler can bind no more."""

    def takes(machine, held, index):
        pods = [sets[each] for each in (*held, index)]
        marks = [each[3] for each in pods]
        if marks.count("port") > 1 or (held and "affinity" in marks):
            return False
        return all(sum(each[part + 1] for each in pods) <= machine[part] for part in (0, 1))

    @cache
    def endings(state):
        bound = tuple(sum(held.count(index) for held in state) for index in range(len(sets)))
        following = [
            (*state[:place], tuple(sorted((*held, index))), *state[place + 1 :])
            for index in range(len(sets))
            for place, held in enumerate(state)
            if bound[index] < sets[index][0] and takes(nodes[place], held, index)
        ]
        return set().union(*map(endings, following)) or {bound}

    return endings(((),) * len(nodes))


def check(option, sets, bound, seed):
    wanted = [each[0] for each in sets]
    assert option["fits"] in (None, list(bound) == wanted), f"seed {seed}"
    for index, (least, most) in enumerate(counts(option)):
        assert bound[index] >= min(least, wanted[index]), f"seed {seed}"
        assert bound[index] <= most or list(bound[:index]) != wanted[:index], f"seed {seed}"


async def test_a_verdict_holds_in_every_order_and_most_that_could_be_given_are():
    cases = {f"f{seed}": random_case(seed) for seed in range(15 * FLEETS)}
    objects = {fleet: as_objects(*case, fleet) for fleet, case in cases.items()}
    given = possible = 0
    async with saved_fleet(**{fleet: each[0] for fleet, each in objects.items()}) as gateway:
        for fleet, (nodes, sets) in cases.items():
            [option] = (await ask(gateway, job_set(*objects[fleet][1]), clusters=[fleet]))[
                "options"
            ]
            endings = every_ending(nodes, sets)
            for bound in endings:
                check(option, sets, bound, fleet)
            given += option["fits"] is not None
            possible += len(endings) == 1 or tuple(each[0] for each in sets) not in endings
    print(f"{len(cases)} workloads; {possible} have one verdict, and it was given for {given}")
    assert given >= 0.9 * possible


async def judge(gateway, api_server, seed):
    fleet, (nodes, sets) = f"fleet-{seed}", random_case(seed)
    machines, templates = as_objects(nodes, sets, fleet)
    await asyncio.to_thread(api_server.create, *machines)

    async def seen():
        query = f'{{ clusterNodes(filter: {{labels: "fleet={fleet}"}}) {{ totalCount }} }}'
        assert (await gateway.data(query))["clusterNodes"]["totalCount"] == len(machines)

    await eventually(seen)
    [option] = (await ask(gateway, job_set(*templates)))["options"]
    pods = [
        pod(f"{fleet}-{index}-{n}", labels={"fleet": fleet, "set": str(index)}, spec=each["spec"])
        for index, (count, each) in enumerate(templates)
        for n in range(count)
    ]
    random.Random(seed).shuffle(pods)
    for each in pods:
        del each["status"]
    await asyncio.to_thread(api_server.create, *pods)

    def settled():
        listed = api_server.http.get("/api/v1/pods", params={"labelSelector": f"fleet={fleet}"})
        items = listed.json()["items"]
        assert all(each["status"].get("conditions") for each in items)
        bound = [each["metadata"]["labels"]["set"] for each in items if "nodeName" in each["spec"]]
        check(option, sets, [bound.count(str(index)) for index in range(len(sets))], seed)

    await eventually(settled, timeout=60, interval=0.05)
    await asyncio.to_thread(api_server.wipe)
    return option["fits"]


async def test_the_real_scheduler_agrees(api_server, scheduler):
    async with gateway_over(api_server.settings) as gateway:
        verdicts = [await judge(gateway, api_server, seed) for seed in range(FLEETS)]
    assert {True, False} <= set(verdicts)
