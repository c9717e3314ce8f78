"""`drainPreview` against the real eviction API, and against real drains."""

import asyncio
import os
import random
from collections import Counter

from gateway.demo.objects import condition, node
from tests.support.drains import HOST, PREVIEW, ZONE, affinity, budget, fates, replica, spread
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over

DRAINS = int(os.environ.get("JUDGED_FLEETS", "5"))
EVICTIONS = int(os.environ.get("JUDGED_FLEETS", "40"))
# A pod with affinity to the one that it replaces is not tried again when that one goes, but only
# after this time. The default is five minutes, and the scheduler checks every 30 s.
RETRY_SOON = "--pod-max-in-unschedulable-pods-duration=1s"
OWNERS = "{ pods(first: 1000) { items { name owner } } }"


def random_eviction(chance, name):
    """A pod in its own namespace, and budgets that may cover it."""
    phase = chance.choice(["Running"] * 6 + ["Pending", "Unknown"])
    objects = [replica(name, namespace=name, phase=phase, ready=chance.random() < 0.5)]
    for n in range(chance.choice([1, 1, 1, 2])):
        spec = chance.choice([{}, {}, {}, {"selector": {}}, {"selector": None}])
        spec["unhealthyPodEvictionPolicy"] = chance.choice([None, "IfHealthyBudget", "AlwaysAllow"])
        made = budget(
            chance.choice([name] * 5 + ["other"]),
            chance.choice([0, 0, 1]),
            healthy=chance.randint(0, 2),
            desired=chance.randint(0, 2),
            name=f"budget-{n}",
            namespace=name,
            **spec,
        )
        made["status"]["observedGeneration"] = int(chance.random() < 0.8)
        objects.append(made)
    return objects


def evict(api_server, metadata, **params):
    name, namespace = metadata["name"], metadata["namespace"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
    reply = api_server.http.post(path, json=body, params=params)
    assert reply.is_success or "disruption" in reply.text.lower(), reply.text
    return reply.is_success


async def test_blocked_is_what_the_eviction_api_refuses(api_server):
    chance = random.Random(1)
    cases = [random_eviction(chance, f"case{n}") for n in range(EVICTIONS)]
    api_server.create(node("old"), node("new"), *(each for case in cases for each in case))
    pods = [case[0]["metadata"] for case in cases]
    for each in pods[::10]:  # With no kubelet, they stay terminating.
        api_server.http.delete(f"/api/v1/namespaces/{each['name']}/pods/{each['name']}")
    refused = {each["name"] for each in pods if not evict(api_server, each, dryRun="All")}
    async with gateway_over(api_server.settings) as gateway:

        async def agrees():
            found = (await gateway.data(PREVIEW, {"nodes": ["node:test/old"]}))["drainPreview"]
            assert {name for name, fate in fates(found).items() if fate == "BLOCKED"} == refused

        await eventually(agrees)
    assert EVICTIONS / 5 < len(refused) < EVICTIONS * 4 / 5


def random_fleet(chance, fleet):
    """Nodes, of which the first is drained; pods; and their ReplicaSets and budgets."""
    names = [f"{fleet}-{n}" for n in range(chance.randint(3, 6))]
    sizes = [32, *(chance.choice([1, 2, 4, 8, 8]) for _ in names[1:])]
    nodes = [
        node(name, gpus=cards, labels={ZONE: chance.choice("ab")})
        for name, cards in zip(names, sizes, strict=True)
    ]
    apps, pods, owners = [f"{fleet}app{n}" for n in range(chance.randint(1, 3))], [], []
    for app in apps:
        other, key = chance.choice(apps), chance.choice([HOST, ZONE])
        rules = [affinity(other, key), spread(app, key), affinity(other, ZONE, "podAffinity")]
        spec = chance.choice([{}, {}, {}, *rules]) | {"terminationGracePeriodSeconds": 0}
        cards, count = chance.choice([1, 1, 2, 4]), chance.randint(1, 3)
        pods += [
            replica(f"{app}-{n}", names[0], gpus=cards, spec=spec, owner=None) for n in range(count)
        ]
        owners.append(replica_set(app, count, pods[-1]))
        if chance.random() < 0.4:
            owners.append(budget(app, maxUnavailable=1) | {"status": None})
    return nodes, pods, owners


def replica_set(app, count, example):
    spec = {key: value for key, value in example["spec"].items() if key != "nodeName"}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {
            "replicas": count,
            "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": {"labels": {"app": app}}, "spec": spec},
        },
    }


def drain_further(api_server, name):
    """One round of a drain's evictions, and the kubelets' work. Gives the pods after it."""
    for each in api_server.http.get("/api/v1/pods").json()["items"]:
        each |= {"apiVersion": "v1", "kind": "Pod"}
        if each["spec"].get("nodeName") == name:
            evict(api_server, each["metadata"])
        elif each["spec"].get("nodeName") and each["status"]["phase"] == "Pending":
            running = {"phase": "Running", "conditions": [condition("Ready", True, "Probed")]}
            api_server.patch(each, {"status": running}, "status")
    return api_server.http.get("/api/v1/pods").json()["items"]


async def judge(gateway, api_server, seed):
    nodes, pods, owners = random_fleet(random.Random(seed), f"f{seed}")
    old = nodes[0]["metadata"]["name"]
    await asyncio.to_thread(api_server.create, *nodes, *pods)
    await asyncio.to_thread(api_server.create, *owners)

    async def settled_preview():
        seen = (await gateway.data(OWNERS))["pods"]["items"]
        assert {p["name"] for p in seen if p["owner"]} == {p["metadata"]["name"] for p in pods}
        assert len(seen) == len(pods)
        found = (await gateway.data(PREVIEW, {"nodes": [f"node:test/{old}"]}))["drainPreview"]
        assert not any("allows no eviction" in (p["message"] or "") for p in found["pods"])
        return found

    safe = (await eventually(settled_preview, timeout=60))["safe"]
    if safe is not None:
        api_server.patch(nodes[0], {"spec": {"unschedulable": True}})
        # No replacement may be made before the scheduler has seen the cordon.
        probe = replica(f"probe{seed}", None, owner=None, spec={"nodeSelector": {HOST: old}})
        probe["spec"]["nodeSelector"]["absent"] = "label"
        api_server.create(probe | {"status": None})
        await eventually(lambda: "were unschedulable" in str(api_server.get(probe)), timeout=60)
        api_server.delete(probe)

        def agrees():
            now = drain_further(api_server, old)
            places = [each["spec"].get("nodeName") for each in now]
            assert len(now) == len(pods)
            if safe:
                assert all(place not in (None, old) for place in places), f"seed {seed}"
            else:
                assert "Unschedulable" in str([p["status"] for p in now]), f"seed {seed}"

        await eventually(agrees, timeout=60, interval=0.1)
    await asyncio.to_thread(api_server.wipe)
    return safe


async def test_safe_is_what_a_real_drain_does(api_server):
    controllers = ("replicaset-controller", "disruption-controller")
    with api_server.scheduler(RETRY_SOON), api_server.controller_manager(*controllers):
        async with gateway_over(api_server.settings) as gateway:
            answers = Counter([await judge(gateway, api_server, seed) for seed in range(DRAINS)])
    print(f"{DRAINS} drains: {dict(answers)}")
    assert answers[True]
    assert answers[False]
