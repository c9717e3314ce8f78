"""Which of Koordinator's reservations are room for a pod."""

import json

import pytest
import yaml

from gateway.demo.objects import container, node, pod, reservation, taint
from gateway.demo.scheduling import affinity, pod_term, spread
from tests.support.placing import JOB, LIKE
from tests.support.random_rules import HOST
from tests.support.saved_fleet import saved_fleet

AFFINITY = "scheduling.koordinator.sh/reservation-affinity"
RESTRICTED = {"allocatePolicy": "Restricted"}
TAINTED = {"taints": [taint("only", "ml")]}
TWO_NODES = [node("n", gpus=8, labels={"zone": "a"}), node("other", gpus=8)]


def reserved(name="r", gpus=2, spec=RESTRICTED, **options):
    options = {"node": "n", "phase": "Available", "owner_labels": JOB, **options}
    return reservation(name, gpus=gpus, spec=spec, **options)


def being_deleted(obj):
    return obj | {"metadata": obj["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}}


async def place(objects, affinity=None, labels=JOB, **question):
    text = affinity if isinstance(affinity, str) else json.dumps(affinity)
    example = pod("p", gpus=1, labels=labels, annotations={AFFINITY: text} if affinity else {})
    async with saved_fleet(*objects, example) as gateway:
        question = {"input": {"likePod": "pod:c/default/p", **question}}
        report = (await gateway.data(LIKE, question))["placement"]
    return report["options"][0] | {"verdict": report["fits"]}


@pytest.mark.parametrize(
    ("held", "affinity", "most"),
    [
        (reserved(), {"name": "r"}, 2),
        (reserved(), {"name": "another"}, 0),
        (reserved(owner_labels={"app": "other"}), {"name": "r"}, 0),
        (reserved(labels={"for": "ml"}), {"reservationSelector": {"for": "ml", "zone": "a"}}, 2),
        (reserved(labels={"for": "web"}), {"reservationSelector": {"for": "ml"}}, 0),
        (reserved(spec=RESTRICTED | TAINTED), {"reservationSelector": {"zone": "a"}}, 0),
        (reserved(spec=RESTRICTED | TAINTED), {"tolerations": [{"key": "only", "value": "ml"}]}, 2),
        (reserved(spec=RESTRICTED | TAINTED | {"unschedulable": True}), {"name": "r"}, 2),
        (reserved(spec={"allocateOnce": True}), {"name": "r"}, 1),
        (reserved(), "{name: r}", 0),
    ],
)
async def test_with_an_affinity_only_the_matching_reservation_is_room(held, affinity, most):
    found = await place([*TWO_NODES, held], affinity, replicas=3)
    assert (found["verdict"], found["maxReplicas"]) == (False, most)
    assert found["blockers"]


async def test_whether_it_can_go_past_an_aligned_reservation_is_left_open():
    found = await place([*TWO_NODES, reserved(spec={})], {"name": "r"}, replicas=3)
    assert (found["verdict"], found["maxReplicas"]) == (None, 2)


@pytest.mark.parametrize(
    ("held", "labels", "most"),
    [
        (reserved(gpus=1, spec=TAINTED), JOB, 1),
        (being_deleted(reserved(gpus=1)), JOB, 0),
        (reserved(gpus=1), {}, 0),
        (reserved(gpus=1), {"scheduling.koordinator.sh/reservation-ignored": "true"}, 1),
    ],
)
async def test_a_pod_without_an_affinity(held, labels, most):
    assert (await place([node("n", gpus=1), held], labels=labels))["maxReplicas"] == most


@pytest.mark.parametrize(("labels", "most"), [({}, 1), (JOB, 3)])
async def test_a_reservation_takes_a_pod_slot_from_all_but_its_owners(labels, most):
    objects = [node("n", gpus=8, resources={"pods": 3}), reserved("a", 1), reserved("b", 1)]
    assert (await place(objects, labels=labels))["maxReplicas"] == most


async def test_a_pod_that_acts_as_a_reservation_leaves_a_no_open():
    mode = {"scheduling.koordinator.sh/operating-mode": "Reservation"}
    found = await place([node("n", gpus=1), pod("holder", node="n", gpus=1, labels=mode)])
    assert found["verdict"] is None
    assert "act as Koordinator reservations" in found["uncheckedRules"][0]


@pytest.mark.parametrize(
    ("taken", "found"), [(2, ("RESERVATION_IDLE", 6)), (5, ("RESERVATION_OVERRUN", 3))]
)
async def test_a_reservation_whose_room_other_pods_took_is_a_finding(taken, found):
    objects = [node("n", gpus=8), reserved(gpus=6), pod("other", node="n", gpus=taken)]
    async with saved_fleet(*objects) as gateway:
        [finding] = (await gateway.data("{ findings { items { kind gpus } } }"))["findings"][
            "items"
        ]
    assert tuple(finding.values()) == found


async def test_a_pod_with_the_patch_runs_in_the_reservation():
    expressions = [
        {"key": "tier", "operator": "In", "values": ["no", "1.10"]},
        {"key": "tier", "operator": "NotIn", "values": ["no"]},
        {"key": "team", "operator": "Exists"},
        {"key": "spot", "operator": "DoesNotExist"},
    ]
    owners = [
        {"object": {"namespace": "default", "name": "one-pod"}},
        {"object": {"namespace": "default"}, "labelSelector": {"matchExpressions": expressions}},
    ]
    held = reserved(spec=RESTRICTED | {"owners": owners})
    held["spec"]["template"]["spec"]["tolerations"] = [{"key": "gpu", "operator": "Exists"}]
    objects = [node("n", gpus=2, taints=[taint("gpu")]), held, reserved("z", phase="Succeeded")]
    async with saved_fleet(*objects) as gateway:
        listed = await gateway.data("{ reservations { items { podPatch } } }")
        filtered = await gateway.data(
            '{ reservations(filter: {ownerNamespaces: ["default"], search: "R"}) { totalCount } }'
        )
    text, ended = (each["podPatch"] for each in listed["reservations"]["items"])
    assert (ended, filtered["reservations"]["totalCount"]) == (None, 1)
    assert text.startswith('# The pod must be in the namespace "default".\nmetadata:')
    patch = yaml.safe_load(text)
    async with saved_fleet(
        *objects, pod("p", gpus=1, spec=patch["spec"], **patch["metadata"])
    ) as gateway:
        report = await gateway.data(LIKE, {"input": {"likePod": "pod:c/default/p", "replicas": 2}})
    assert report["placement"]["fits"] is True


DIAGNOSES = "{ pods { items { name diagnosis { blockers { kind } } } } }"


async def diagnosed(*objects):
    async with saved_fleet(*objects) as gateway:
        items = (await gateway.data(DIAGNOSES))["pods"]["items"]
    return {p["name"]: [each["kind"] for each in p["diagnosis"]["blockers"]] for p in items}


@pytest.mark.parametrize(
    ("controller", "verdict"),
    [
        ({"kind": "Job"}, True),
        ({"name": "train"}, True),
        ({"namespace": "default"}, True),
        ({"kind": "StatefulSet"}, False),
        ({"name": "other"}, False),
        ({"kind": "Job", "uid": "1"}, None),
    ],
)
async def test_what_an_owner_leaves_out_of_its_controller_matches_any(controller, verdict):
    held = reserved(spec={"owners": [{"controller": controller}]})
    async with saved_fleet(node("n", gpus=2), held, pod("p", gpus=1, owner="Job/train")) as gateway:
        report = await gateway.data(LIKE, {"input": {"likePod": "pod:c/default/p"}})
        listed = await gateway.data("{ reservations { items { podPatch } } }")
    assert report["placement"]["fits"] is verdict
    assert "None" not in listed["reservations"]["items"][0]["podPatch"]


async def test_a_reservation_for_one_named_pod_is_room_for_that_pod_alone():
    held = reserved(spec={"owners": [{"object": {"name": "b"}}]})
    found = await diagnosed(node("n", gpus=2), held, *(pod(name, gpus=1) for name in "abc"))
    assert found == {"a": ["RESERVED"], "b": [], "c": ["RESERVED"]}


async def test_pods_that_differ_only_in_their_affinity_get_their_own_diagnoses():
    pods = [
        pod(name, gpus=1, labels=JOB, annotations={AFFINITY: json.dumps({"name": name})})
        for name in ("gone", "r")
    ]
    assert await diagnosed(*TWO_NODES, reserved(), *pods) == {"gone": ["RESERVED"], "r": []}


async def test_an_affinity_means_nothing_in_a_cluster_without_koordinator():
    assert (await place(TWO_NODES, {"name": "r"}))["maxReplicas"] == 16


WEB = {"app": "web"}
APART = affinity(apart=[pod_term(HOST, WEB)])
PORT = {"containers": [container(gpus=1) | {"ports": [{"containerPort": 80, "hostPort": 80}]}]}


@pytest.mark.parametrize(
    ("its", "ours", "as_stranger", "as_owner"),
    [(PORT, PORT, 1, 2), (APART, {}, 8, 16), ({}, APART, 1, 2)],
)
async def test_a_reservation_counts_as_a_pod_for_all_but_its_owners(
    its, ours, as_stranger, as_owner
):
    ours = ours | {"schedulerName": "koord-scheduler"}
    for owners, most in ((JOB, as_stranger), (WEB, as_owner)):
        held = reserved(gpus=1, owner_labels=owners)
        held["spec"]["template"]["metadata"] = {"labels": WEB}
        held["spec"]["template"]["spec"] |= its
        async with saved_fleet(
            *TWO_NODES, held, pod("p", gpus=1, labels=WEB, spec=ours)
        ) as gateway:
            report = await gateway.data(
                LIKE, {"input": {"likePod": "pod:c/default/p", "replicas": 2}}
            )
        [option] = report["placement"]["options"]
        assert option["maxReplicas"] == most


async def test_a_spread_counts_the_reservations_of_others():
    held = reserved(gpus=1, labels=WEB)
    spec = {"topologySpreadConstraints": [spread(HOST, WEB)], "schedulerName": "koord-scheduler"}
    nodes = [node("n", gpus=8), node("full")]
    async with saved_fleet(*nodes, held, pod("p", gpus=1, labels=WEB, spec=spec)) as gateway:
        report = await gateway.data(LIKE, {"input": {"likePod": "pod:c/default/p"}})
    assert report["placement"]["fits"] is False
