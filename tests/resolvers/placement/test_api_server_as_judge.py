"""Admission against the real API server: how many pods it lets in, and what it makes of them."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from resolvers.kubernetes.kinds.pod import PODS
from resolvers.kubernetes.kinds.pod_template import demand_of_template
from resolvers.placement.assume import assume
from resolvers.placement.engine import Assignment, Placement
from resolvers.placement.request import PodSet, demand_like
from tests.support.admission import (
    NODE,
    cluster_with,
    limit_range,
    priority_class,
    quota,
    record_of,
    runtime_class,
)
from tests.support.programs import wait_until

CASES = int(os.environ.get("JUDGED_ADMISSIONS", "120"))
OFFERED = 5
GPU = "nvidia.com/gpu"
SIZES = {"cpu": ["100m", "500m", "1", "2", "4"], "memory": ["64Mi", "500M", "1Gi", "2Gi", "8Gi"]}
CLASSES = [
    runtime_class("plain"),
    runtime_class(
        "kata",
        overhead={"cpu": "250m", "memory": "120Mi"},
        nodeSelector={"runtime": "kata"},
        tolerations=[{"key": "sandbox", "operator": "Exists"}],
    ),
    priority_class("high", 1000),
    priority_class("polite", 500, preemptionPolicy="Never"),
    priority_class("usual", 10, globalDefault=True),
]
HARD = {
    "pods": [0, 2, 9],
    "count/pods": [3, 9],
    "cpu": ["3", "20"],
    "requests.cpu": ["4500m", "12"],
    "limits.cpu": ["9", "20"],
    "requests.memory": ["5Gi", "20G"],
    "limits.memory": ["9Gi", "40Gi"],
    "requests.ephemeral-storage": ["3Gi"],
    f"requests.{GPU}": [1, 4, 7],
    f"limits.{GPU}": [0],
    "services": [0],
}
SCOPES = [
    *({"scopeName": name, "operator": "Exists"} for name in ("Terminating", "NotTerminating")),
    *({"scopeName": name, "operator": "Exists"} for name in ("BestEffort", "NotBestEffort")),
    {"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"},
    {"scopeName": "PriorityClass", "operator": "In", "values": ["high", "usual"]},
    {"scopeName": "PriorityClass", "operator": "NotIn", "values": ["usual"]},
    {"scopeName": "PriorityClass", "operator": "DoesNotExist"},
]


def random_limit_range(chance, namespace):
    container, pod = {"type": "Container"}, {"type": "Pod"}
    for name, sizes in SIZES.items():
        ordered = sorted(chance.choices(sizes[1:], k=2), key=sizes.index)
        fields = ("min", "defaultRequest", "default", "max")
        for field, size in zip(
            fields, [chance.choice(sizes[:2]), *ordered, sizes[-1]], strict=True
        ):
            if chance.random() < 0.4:
                container.setdefault(field, {})[name] = size
        if chance.random() < 0.15:
            container.setdefault("maxLimitRequestRatio", {})[name] = "2"
        for field, size in (("min", sizes[2]), ("max", sizes[-1]), ("maxLimitRequestRatio", "2")):
            if chance.random() < 0.1:
                pod.setdefault(field, {})[name] = size
    return limit_range(namespace, container, pod)


def random_quota(chance, namespace, name):
    hard = {key: chance.choice(HARD[key]) for key in chance.sample(list(HARD), 2)}
    spec = {}
    if chance.random() < 0.5:
        scope = chance.choice(SCOPES)
        hard = {"pods": chance.choice([0, 1, 3])}
        is_plain = scope["operator"] == "Exists" and chance.random() < 0.5
        selector = {"scopeSelector": {"matchExpressions": [scope]}}
        spec = {"scopes": [scope["scopeName"]]} if is_plain else selector
    return quota(namespace, hard, {key: chance.choice([0, 0, 1]) for key in hard}, name, **spec)


def random_container(chance, name):
    requests, limits = {}, {}
    for resource, sizes in SIZES.items():
        low, high = sorted(chance.choices(sizes, k=2), key=sizes.index)
        requests |= {resource: chance.choice([low] * 9 + ["0"])} if chance.random() < 0.5 else {}
        limits |= {resource: high} if chance.random() < 0.5 else {}
    if chance.random() < 0.4:
        chance.choice([limits] * 15 + [requests])[GPU] = chance.choice([0, 1, 1, 2])
    if chance.random() < 0.2:
        limits["ephemeral-storage"] = "1Gi"
    resources = {"requests": requests, "limits": limits} if chance.random() < 0.85 else {}
    return {"name": name, "image": "x", "resources": resources}


def random_spec(chance):
    term = {"topologyKey": "zone", "namespaces": ["other"], "labelSelector": {}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    inits = [
        random_container(chance, f"i{n}") | chance.choice([{}, {"restartPolicy": "Always"}])
        for n in range(chance.choice([1, 2]))
    ]
    whole = [{side: {"cpu": "6", "memory": "8Gi"}} for side in ("requests", "limits")]
    extras = {
        "initContainers": (0.3, [inits]),
        "runtimeClassName": (0.4, ["kata"] * 8 + ["plain", "absent"]),
        "priorityClassName": (0.4, ["high", "polite"] * 4 + ["absent"]),
        "nodeSelector": (0.1, [{"runtime": "kata"}, {"runtime": "runc"}]),
        "overhead": (0.04, [{"cpu": "250m", "memory": "120Mi"}, {"cpu": "1"}]),
        "priority": (0.04, [0, 10, 1000]),
        "preemptionPolicy": (0.04, ["Never", "PreemptLowerPriority"]),
        "activeDeadlineSeconds": (0.3, [60]),
        "affinity": (0.1, [apart]),
        "resources": (0.1, whole),
    }
    containers = [random_container(chance, f"c{n}") for n in range(chance.choice([1, 1, 2]))]
    return {"containers": containers} | {
        field: chance.choice(values)
        for field, (odds, values) in extras.items()
        if chance.random() < odds
    }


def post(server, namespace, spec, **params):
    body = {"metadata": {"generateName": "p-"}, "spec": spec}
    return server.http.post(f"/api/v1/namespaces/{namespace}/pods", json=body, params=params)


def wait_for_admission_to_see_all(server):
    """Each kind reaches admission in the order of its writes."""
    server.create(quota("last", {"pods": 9}, {"pods": 0}))
    server.patch(quota("last", {}), {"status": {"used": {"pods": 9}}}, "status")
    server.create(runtime_class("last"), priority_class("last", 1))
    spec = {"containers": [{"name": "c", "image": "x"}], "runtimeClassName": "last"}
    spec["priorityClassName"] = "last"
    wait_until(lambda: "exceeded quota" in post(server, "last", spec, dryRun="All").text, "quota")


def allowed(placement):
    return min(OFFERED, *(check.most for check in placement.checks))


def as_scheduled(demand):
    given = demand.constraints
    # The API server also lets every pod outlast a node's failure for some minutes.
    tolerations = {t for t in given.tolerations if not t.key.startswith("node.kubernetes.io/")}
    selector = set(given.node_selector.requirements)
    priority = given.priority, given.priority_class, given.may_preempt
    return demand.amounts, demand.gpu, selector, tolerations, priority


def make_case(server, seed):
    chance, namespace = random.Random(seed), f"case-{seed}"
    objects = [random_quota(chance, namespace, f"q{n}") for n in range(chance.randint(1, 2))]
    server.create(*objects)
    if chance.random() < 0.5:
        bounds = random_limit_range(chance, namespace)
        reply = server.http.post(f"/api/v1/namespaces/{namespace}/limitranges", json=bounds)
        assert reply.is_success or "maxLimitRequestRatio" in reply.text
        objects += [bounds] * reply.is_success
    return namespace, objects, random_spec(chance)


def judge(server, namespace, objects, spec):
    """How many pods both admit."""
    cluster = cluster_with([*CLASSES, *objects])
    demand = demand_of_template({"spec": spec}, namespace, None)
    ours = Placement(cluster, PodSet(demand, OFFERED), [NODE])
    replies = [post(server, namespace, spec)]
    while replies[-1].is_success and len(replies) < OFFERED:
        replies.append(post(server, namespace, spec))
    count = sum(reply.is_success for reply in replies)
    why = str((namespace, spec, objects, replies[-1].text[:500], ours.blockers))
    assert (allowed(ours), ours.min_replicas) == (count, ours.max_replicas), why
    again = Placement(cluster, ours.pods, [NODE])
    assert (again.pods, allowed(again)) == (ours.pods, count), why
    if count:
        like = demand_like(record_of(PODS, replies[0].json()))
        assert as_scheduled(ours.pods.demand) == as_scheduled(like), why
        assert allowed(Placement(cluster, PodSet(like, 1), [NODE])) == count, why
    if 0 < count < OFFERED:
        after = assume(ours, [Assignment(NODE, 1)])
        assert allowed(Placement(after, PodSet(demand, 1), [NODE])) == count - 1, why
    return count


def test_as_many_pods_are_admitted_and_as_the_api_server_changes_them(start_api_server):
    server = start_api_server(crds=False, admission=True)
    server.create(*CLASSES)
    with ThreadPoolExecutor(8) as threads:
        cases = list(threads.map(lambda seed: make_case(server, seed), range(CASES)))
        wait_for_admission_to_see_all(server)
        counts = Counter(threads.map(lambda case: judge(server, *case), cases))
    some = CASES - counts[0] - counts[OFFERED]
    assert min(counts[0], some, counts[OFFERED]) > CASES / 20, counts
