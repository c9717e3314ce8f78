"""Where replicas fit, and why not."""

import pytest

from gateway.demo.objects import allocated_from, node, pod, reservation, taint
from tests.support.saved_fleet import hami_node_annotations, hami_pod, saved_fleet, with_uid

PLACE = """query($input: PlacementInput!) { placement(input: $input) { fits uncheckedRules options {
  cluster { id } fits maxReplicas topologyValue assignments { node { name } replicas }
  rejections { reason subject nodeCount nearest { node { name } missing } } scaleUp { nodesToAdd }
} } }"""
ZONE = "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
OWNER = {"podLabels": [{"key": "app", "value": "r"}]}


async def option(objects, **question):
    async with saved_fleet(*objects) as gateway:
        [only] = (await gateway.data(PLACE, {"input": question}))["placement"]["options"]
    return only


def assigned(option):
    return [(each["node"]["name"], each["replicas"]) for each in option["assignments"]]


def rejected(option):
    return {
        (each["reason"], each["subject"]): [
            (n["node"]["name"], n["missing"]) for n in each["nearest"]
        ]
        for each in option["rejections"]
    }


async def test_the_tightest_nodes_are_filled_first():
    objects = [node(name, gpus=8) for name in ("empty", "half", "nearly-full")]
    objects += [pod("a", node="half", gpus=4), pod("b", node="nearly-full", gpus=6)]
    found = await option(objects, replicas=2, requests={"gpus": 2})
    assert (found["fits"], found["maxReplicas"], found["scaleUp"]) == (True, 7, [])
    assert assigned(found) == [("nearly-full", 1), ("half", 1)]


async def test_pods_without_gpus_go_to_nodes_without_free_cards():
    found = await option([node("cpu", cpu=64), node("gpu", cpu=8, gpus=8)], requests={"cpu": 4})
    assert assigned(found) == [("cpu", 1)]


@pytest.mark.parametrize(
    ("options", "requests", "most"),
    [
        ({"resources": {"pods": 3}}, {"cpu": "1m"}, 3),
        ({"resources": {"pods": 3}}, {}, 3),
        ({"cpu": 1}, {"cpu": "334m"}, 2),
        ({"memory": "1Gi"}, {"memory": "500M"}, 2),
        ({}, {"other": [{"name": "ephemeral-storage", "quantity": "200Gi"}]}, 2),
        ({"resources": {"rdma/hca": 5}}, {"other": [{"name": "rdma/hca", "quantity": 2}]}, 2),
        ({}, {"other": [{"name": "rdma/hca", "quantity": 1}]}, 0),
        ({"resources": {"amd.com/gpu": 8}}, {"gpus": 4}, 2),
        ({"resources": {"amd.com/gpu": 8}}, {"gpus": 4, "gpuResource": GPU}, 0),
        ({"resources": {"koordinator.sh/gpu": 400}}, {"gpus": 2}, 2),
        ({"resources": {"nvidia.com/mig-1g.10gb": 7}}, {"gpus": 1}, 0),
        (
            {"resources": {"nvidia.com/mig-1g.10gb": 7}},
            {"gpus": 2, "gpuResource": "nvidia.com/mig-1g.10gb"},
            3,
        ),
    ],
)
async def test_every_resource_limits_the_count(options, requests, most):
    assert (await option([node("n", **options)], requests=requests))["maxReplicas"] == most


async def test_a_node_is_rejected_under_each_reason_that_applies():
    objects = [
        node("down", gpus=8, ready=False, taints=[taint("node.kubernetes.io/not-ready")]),
        node(
            "cordoned",
            gpus=8,
            unschedulable=True,
            taints=[taint("node.kubernetes.io/unschedulable")],
        ),
        node(
            "tainted",
            gpus=7,
            cpu=2,
            taints=[taint("team", "x"), taint("soft", effect="PreferNoSchedule")],
        ),
        node("small", gpus=7),
        node("plain"),
        node("held", gpus=8),
        reservation("r", gpus=2, node="held", phase="Available"),
    ]
    found = await option(objects, requests={"gpus": 8, "cpu": "2500m"})
    assert (found["fits"], found["assignments"], found["scaleUp"]) == (False, [], None)
    assert found["rejections"][0]["nodeCount"] == 3
    assert rejected(found) == {
        ("INSUFFICIENT", GPU): [("small", 1), ("tainted", 1), ("plain", 8)],
        ("INSUFFICIENT", "cpu"): [("tainted", 0.5)],
        ("RESERVED", GPU): [("held", 2)],
        ("NOT_READY", None): [("down", None)],
        ("CORDONED", None): [("cordoned", None)],
        ("TAINT", "team"): [("tainted", None)],
    }


async def test_only_the_five_nearest_misses_are_named():
    found = await option([node(f"n{n}", cpu=n) for n in range(1, 9)], requests={"cpu": 9})
    assert found["rejections"][0]["nodeCount"] == 8
    assert rejected(found) == {("INSUFFICIENT", "cpu"): [(f"n{9 - n}", n) for n in range(1, 6)]}


async def test_an_overcommitted_node_misses_all_that_must_be_freed():
    found = await option([node("n", cpu=4), pod("p", node="n", cpu=6)], requests={"cpu": 1})
    assert rejected(found) == {("INSUFFICIENT", "cpu"): [("n", 3)]}


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({}, True),
        ({"key": "team"}, True),
        ({"key": "team", "value": "x", "effect": "NO_EXECUTE"}, True),
        ({"key": "team", "value": "y"}, False),
        ({"key": "team", "effect": "NO_SCHEDULE"}, False),
        ({"key": "other"}, False),
    ],
)
async def test_tolerations(toleration, fits):
    tainted = node("n", taints=[taint("team", "x", "NoExecute")])
    assert (await option([tainted], requests={"cpu": 1}, tolerations=[toleration]))["fits"] is fits


async def test_replicas_keep_to_the_zone_with_the_most_room():
    zones = {"a1": "a", "b1": "b", "b2": "b"}
    objects = [node(name, gpus=8, labels={ZONE: zone}) for name, zone in zones.items()]
    found = await option(
        [*objects, node("nowhere", gpus=8)], replicas=3, requests={"gpus": 8}, sameTopology=ZONE
    )
    assert (found["fits"], found["maxReplicas"], found["topologyValue"]) == (False, 2, "b")
    assert assigned(found) == [("b1", 1), ("b2", 1)]
    assert rejected(found) == {("TOPOLOGY", ZONE): [("nowhere", None), ("a1", None)]}


async def test_like_pod_takes_requests_tolerations_selector_and_labels():
    spec = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "team", "operator": "Exists"}]}
    objects = [
        node("match", gpus=8, labels={"disk": "ssd"}, taints=[taint("team")]),
        node("other", gpus=8),
        reservation("r", gpus=4, node="match", phase="Available"),
        pod("waiting", gpus=2, labels={"app": "r"}, spec=spec),
    ]
    found = await option(objects, replicas=9, likePod="pod:c/default/waiting")
    assert assigned(found) == [("match", 4)]


def reserved(gpus, cpu=None, **spec):
    return with_uid(reservation("r", gpus=gpus, cpu=cpu, node="n", phase="Available", spec=spec))


@pytest.mark.parametrize(
    ("held", "who", "gpus", "most"),
    [
        (reserved(6), {}, 2, 1),
        (reserved(6), {"podLabels": [{"key": "app", "value": "other"}]}, 2, 1),
        (reserved(6), OWNER, 2, 4),
        (reserved(5), OWNER, 4, 2),
        (reserved(5, allocatePolicy="Restricted"), OWNER, 4, 1),
        (reserved(6, allocateOnce=True), OWNER, 2, 4),
        (reserved(6, unschedulable=True), OWNER, 2, 1),
        (reserved(6, owners=[{"object": {"namespace": "ml"}}]), {"namespace": "ml"}, 2, 4),
        (reserved(6, owners=[{"object": {"namespace": "ml"}}]), {"namespace": "web"}, 2, 1),
        (reserved(6, owners=[{"object": {"name": "one-pod"}}]), OWNER, 2, 1),
    ],
)
async def test_a_reservation_is_room_for_its_owners_alone(held, who, gpus, most):
    found = await option([node("n", gpus=8), held], requests={"gpus": gpus}, **who)
    assert found["maxReplicas"] == most


async def test_owners_get_only_what_their_running_pods_leave():
    held = reserved(8)
    user = pod("p", node="n", gpus=5, annotations=allocated_from(held))
    found = await option([node("n", gpus=8), held, user], requests={"gpus": 1}, **OWNER)
    assert found["maxReplicas"] == 3


async def test_one_pod_cannot_draw_on_two_reservations():
    halves = [
        with_uid(reservation(name, gpus=4, node="n", phase="Available", owner_labels={"app": "r"}))
        for name in "ab"
    ]
    found = await option([node("n", gpus=8), *halves], requests={"gpus": 8}, **OWNER)
    assert rejected(found) == {("RESERVED", GPU): [("n", 8)]}


def two_cards(*pods):
    return [node("n", gpus=20, annotations=hami_node_annotations(2, memory=16384)), *pods]


HALF_EACH = two_cards(hami_pod("a", (0, 10240, 20)), hami_pod("b", (1, 10240, 70)))


@pytest.mark.parametrize(
    ("objects", "requests", "most"),
    [
        (two_cards(), {"gpus": 1}, 2),
        (two_cards(), {"gpus": 1, "gpuResource": GPU}, 2),
        (two_cards(), {"gpuMemory": "5Gi"}, 6),
        (two_cards(), {"gpuMemory": "1Gi"}, 20),
        (two_cards(), {"gpus": 2, "gpuMemory": "8Gi"}, 2),
        (two_cards(), {"gpus": 3, "gpuMemory": "1Gi"}, 0),
        (two_cards(), {"gpuMemory": "1Gi", "gpuCorePercent": 100}, 2),
        (two_cards(hami_pod("a", (0, 12288, 0))), {"gpus": 2, "gpuMemory": "4Gi"}, 1),
        (two_cards(hami_pod("a", (0, 1024, 0))), {"gpuMemory": "1Gi", "gpuCorePercent": 100}, 1),
        (two_cards(hami_pod("a", (0, 1024, 100))), {"gpuMemory": "8Gi"}, 2),
        (two_cards(reserved(1)), {"gpuMemory": "8Gi"}, 4),
        (HALF_EACH, {"gpus": 1}, 0),
        (HALF_EACH, {"gpuMemory": "2Gi", "gpuCorePercent": 30}, 3),
        ([node("n", gpus=8)], {"gpuMemory": "1Gi"}, 0),
    ],
)
async def test_hami_shares_fit_card_by_card(objects, requests, most):
    assert (await option(objects, requests=requests))["maxReplicas"] == most


@pytest.mark.parametrize(
    ("requests", "subject", "missing"),
    [
        ({"gpuMemory": "8Gi"}, "nvidia.com/gpumem", 2048),
        ({"gpus": 2, "gpuMemory": "1Gi", "gpuCorePercent": 50}, "nvidia.com/gpucores", 20),
        ({"gpus": 3, "gpuMemory": "1Gi"}, GPU, 1),
    ],
)
async def test_a_share_that_fits_no_card_says_what_is_short(requests, subject, missing):
    found = await option(HALF_EACH, requests=requests)
    assert rejected(found) == {("INSUFFICIENT", subject): [("n", missing)]}


async def test_like_pod_takes_a_hami_share():
    waiting = pod("p", gpus=1, requests={"nvidia.com/gpumem-percentage": 25})
    assert (await option(two_cards(waiting), likePod="pod:c/default/p"))["maxReplicas"] == 8


async def test_a_job_is_not_split_over_clusters_and_the_best_comes_first():
    sizes = {"a": 1, "b": 2, "c": 2}
    clusters = {name: [node("n", gpus=8 * size)] for name, size in sizes.items()}
    async with saved_fleet(**clusters) as gateway:
        for replicas, fits in [(2, True), (3, False)]:
            question = {"input": {"replicas": replicas, "requests": {"gpus": 8}}}
            report = (await gateway.data(PLACE, question))["placement"]
            assert report["fits"] is fits
            assert [each["cluster"]["id"] for each in report["options"]] == ["b", "c", "a"]
    assert report["uncheckedRules"] == []
