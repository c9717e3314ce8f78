"""What draining nodes would do."""

import pytest

from gateway.demo import devices
from gateway.demo.objects import node, pod, reservation
from tests.support.drains import HOST, PREVIEW, ZONE, affinity, budget, fates, replica, spread
from tests.support.saved_fleet import hami_node_annotations, hami_pod, saved_fleet, with_uid

ORDER = "the order of evictions and the scheduler's choices"
OLD = node("old", gpus=8, labels={ZONE: "a"})


async def preview(*objects, nodes=("old",), budgets_known=True):
    async with saved_fleet(*objects, *[budget("none")] * budgets_known) as gateway:
        ids = [f"node:c/{name}" for name in nodes]
        return (await gateway.data(PREVIEW, {"nodes": ids}))["drainPreview"]


def destinations(found):
    return {each["pod"]["name"]: (each["movesTo"] or {}).get("name") for each in found["pods"]}


def outcome(found):
    return found["safe"], sorted(fates(found).values())


def terminating(made):
    made["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return made


async def test_each_pod_has_a_fate():
    found = await preview(
        OLD,
        node("new", gpus=4),
        replica("agent", owner="DaemonSet/agent"),
        replica("static", owner="Node/old"),
        replica("bare", owner=None),
        replica("large", gpus=6),
        replica("small", gpus=2, spec={"volumes": [{"name": "scratch", "emptyDir": {}}]}),
        replica("guarded"),
        budget("guarded"),
        reservation("held", cpu=1, node="old", phase="Available"),
        reservation("elsewhere", cpu=1, node="new", phase="Available"),
    )
    assert fates(found) == {
        "agent": "STAYS",
        "static": "STAYS",
        "bare": "NOT_RECREATED",
        "large": "NO_ROOM",
        "small": "MOVES",
        "guarded": "BLOCKED",
    }
    messages = {each["pod"]["name"]: each["message"] for each in found["pods"]}
    assert "emptyDir" in messages["small"]
    assert "needs 2 healthy pods and has 2" in messages["guarded"]
    assert "nvidia.com/gpu" in messages["large"]
    assert {name: to for name, to in destinations(found).items() if to} == {"small": "new"}
    assert (found["safe"], found["gpusRemoved"]) == (False, 8)
    assert found["reservations"] == [{"name": "held"}]


@pytest.mark.parametrize(
    ("pods", "free", "safe", "stuck"),
    [
        ([], [], True, 0),
        ([4, 4], [8], True, 0),
        ([4, 4], [4, 4], True, 0),
        ([1, 1, 1, 1, 4], [8, 2], True, 0),
        ([4, 4], [7], False, 1),
        ([3, 3, 3], [5, 5], False, 1),
        ([5, 2], [6], False, 1),
        # The small one may take the large node.
        ([4, 1], [4, 1], None, 0),
        # 5+3+2 and 4+3+3 would fit, but largest first does not find that.
        ([5, 4, 3, 3, 3, 2], [10, 10], None, 1),
    ],
)
async def test_evicted_pods_compete_for_the_same_room(pods, free, safe, stuck):
    found = await preview(
        node("old", gpus=20),
        *(node(f"new-{n}", gpus=cards) for n, cards in enumerate(free)),
        *(replica(f"app{n}", gpus=cards) for n, cards in enumerate(pods)),
    )
    assert (found["safe"], list(fates(found).values()).count("NO_ROOM")) == (safe, stuck)
    assert found["uncheckedRules"] == ([ORDER] if safe is None else [])


async def test_nodes_that_are_drained_together_take_no_pods():
    found = await preview(OLD, node("other", gpus=4), replica("a"), nodes=["old", "other", "old"])
    assert (outcome(found), found["gpusRemoved"]) == ((False, ["NO_ROOM"]), 12)


@pytest.mark.parametrize(
    ("free", "expected"),
    [(3, (True, ["MOVES"] * 3)), (1, (False, ["BLOCKED", "MOVES", "NO_ROOM"]))],
)
async def test_a_small_budget_waits_for_replacements(free, expected):
    pods = [replica(f"web-{n}", gpus=1) for n in range(3)]
    assert outcome(await preview(OLD, node("new", gpus=free), budget("web", 1), *pods)) == expected


async def test_a_refusal_that_may_pass_is_not_certain():
    stale = budget("web", 1)
    stale["metadata"]["generation"] = 2
    assert outcome(await preview(OLD, node("new"), replica("web"), stale)) == (None, ["BLOCKED"])
    pods = replica("web-1"), replica("web-2", ready=False)
    found = await preview(OLD, node("new"), *pods, budget("web", healthy=1, desired=1))
    assert outcome(found) == (None, ["BLOCKED", "MOVES"])


async def test_unread_budgets_leave_only_failure_certain():
    found = await preview(OLD, node("new"), replica("web"), budgets_known=False)
    assert outcome(found) == (None, ["MOVES"])
    assert found["uncheckedRules"] == ["disruption budgets, which could not be read"]
    assert (await preview(OLD, replica("web"), budgets_known=False))["safe"] is False
    broken = await preview(OLD, node("new"), replica("web"), budget("web", "many"))
    assert broken["uncheckedRules"] == ["a PodDisruptionBudget that could not be read"]
    assert broken["safe"] is None


async def test_only_a_stateful_set_still_has_to_replace_a_terminating_pod():
    pods = (
        replica("web", gpus=4),
        replica("bare", owner=None),
        replica("db", owner="StatefulSet/db"),
    )
    found = await preview(OLD, node("new"), *map(terminating, pods), budget("db"))
    assert (found["safe"], destinations(found)) == (True, {"web": None, "bare": None, "db": "new"})


@pytest.mark.parametrize("spare_nodes", [0, 400])
async def test_an_evicted_pod_no_longer_closes_its_zone(spare_nodes):
    rule = affinity("web", ZONE)
    found = await preview(
        OLD,
        node("same", labels={ZONE: "a"}),
        *(node(f"b-{n}", labels={ZONE: "b"}) for n in range(1 + spare_nodes)),
        replica("web-1", spec=rule),
        replica("web-2", "b-0", spec=rule),
    )
    assert (found["safe"], destinations(found)) == (True, {"web-1": "same"})


@pytest.mark.parametrize("nodes", [3, 400])
async def test_replacements_avoid_each_other(nodes):
    pods = [replica(f"db{n}", labels={"app": "db"}, spec=affinity("db", HOST)) for n in range(3)]
    found = await preview(OLD, *(node(f"new-{n}") for n in range(nodes)), *pods)
    assert (found["safe"], len(set(destinations(found).values()))) == (True, 3)


@pytest.mark.parametrize(("policy", "safe"), [("Ignore", False), ("Honor", True)])
async def test_a_cordoned_zone_counts_in_a_spread_unless_taints_are_honored(policy, safe):
    rule = spread("web", ZONE, nodeTaintsPolicy=policy)
    pods = replica("web-1", spec=rule), replica("web-2", "new", spec=rule)
    assert (await preview(OLD, node("new", labels={ZONE: "b"}), *pods))["safe"] is safe


async def test_a_pod_follows_the_one_that_it_must_be_near():
    pods = replica("cache", spec=affinity("web", HOST, "podAffinity")), replica("web", gpus=1)
    found = await preview(OLD, node("cpu"), node("gpu", gpus=1), *pods)
    assert destinations(found) == {"cache": "gpu", "web": "gpu"}
    assert found["safe"] is None


async def test_a_local_volume_pins_its_pod():
    here = {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["old"]}]}
    volume = {"kind": "PersistentVolume", "apiVersion": "v1", "metadata": {"name": "disk"}}
    volume["spec"] = {"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
    claim = volume | {"kind": "PersistentVolumeClaim", "spec": {"volumeName": "disk"}}
    uses = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "disk"}}]}
    db = replica("db-0", owner="StatefulSet/db", spec=uses)
    found = await preview(OLD, node("new"), volume, claim, db)
    assert outcome(found) == (False, ["NO_ROOM"])
    assert "claim disk" in found["pods"][0]["message"]


@pytest.mark.parametrize(
    ("spec", "gpus", "fate", "word"),
    [
        ({"schedulerName": "volcano"}, 0, "MOVES", "volcano"),
        ({"priority": 10}, 1, "NO_ROOM", "preemption"),
        ({"tolerations": [{"operator": "Exists"}]}, 1, "NO_ROOM", "tolerate the cordon"),
    ],
)
async def test_what_is_not_modelled_gives_null(spec, gpus, fate, word):
    others = node("new", gpus=1), pod("low", node="new", gpus=1)
    found = await preview(OLD, *others, replica("web", gpus=gpus, spec=spec))
    assert outcome(found) == (None, [fate])
    assert word in " ".join(found["uncheckedRules"])


async def test_shares_are_charged_to_single_cards():
    def shared(name, cards):
        return node(name, gpus=cards * 10, annotations=hami_node_annotations(cards, memory=1000))

    pods = [replica(f"app{n}", gpus=1, requests={"nvidia.com/gpumem": 400}) for n in range(4)]
    found = await preview(
        shared("old", 4), shared("new", 2), hami_pod("x", (0, 300, 0), node="new"), *pods
    )
    assert sorted(fates(found).values()) == ["MOVES", "MOVES", "MOVES", "NO_ROOM"]
    assert found["safe"] is not True


async def test_replacements_draw_on_their_reservation():
    held = with_uid(reservation("web", gpus=4, node="new", phase="Available"))
    pods = [replica(f"web-{cards}", gpus=cards) for cards in (3, 2, 1)]
    found = await preview(OLD, node("new", gpus=4), held, *pods)
    assert fates(found) == {"web-3": "MOVES", "web-2": "NO_ROOM", "web-1": "MOVES"}
    assert found["safe"] is False


async def test_a_reservation_that_ends_with_its_first_pod_frees_the_rest():
    held = reservation("web", gpus=4, node="new", phase="Available", spec={"allocateOnce": True})
    pods = replica("web", gpus=2), replica("other", gpus=1)
    found = await preview(OLD, node("new", gpus=4), with_uid(held), *pods)
    assert outcome(found) == (None, ["MOVES", "MOVES"])


@pytest.mark.parametrize("claim", [devices.using("own"), devices.from_template("two")])
@pytest.mark.parametrize(("free", "expected"), [(2, (True, ["MOVES"])), (1, (False, ["NO_ROOM"]))])
async def test_claims_are_allocated_anew(claim, free, expected):
    def cards(name, count):
        published = [devices.nvidia_card(name, n) for n in range(count)]
        return node(name), devices.resource_slice(name, published)

    user = replica("web", spec=claim)
    user["status"]["resourceClaimStatuses"] = [{"name": "gpus", "resourceClaimName": "own"}]
    found = await preview(
        *cards("old", 2),
        *cards("new", free),
        devices.device_class(),
        devices.claim_template("two", devices.claim_spec(2)),
        devices.allocated_claim("own", "old", ["gpu-0", "gpu-1"]),
        user,
    )
    assert (outcome(found), found["gpusRemoved"]) == (expected, 2)


async def test_uncounted_cards_and_unknown_pods_are_null():
    broken = node("old", gpus=8, annotations={"hami.io/node-nvidia-register": "?"})
    assert (await preview(broken))["gpusRemoved"] is None
    async with saved_fleet(OLD, pods_known=False) as gateway:
        found = (await gateway.data(PREVIEW, {"nodes": ["node:c/old"]}))["drainPreview"]
    assert (found["safe"], found["uncheckedRules"]) == (None, ["pods, which could not be read"])


@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ([], "from 1 to 20"),
        (["node:c/old"] * 21, "from 1 to 20"),
        (["old"], "not a node id"),
        (["node:c/old", "node:c/gone"], "no 'node:c/gone'"),
        (["node:gone/old"], "no 'node:gone/old'"),
        (["node:c/old", "node:d/old"], "one cluster"),
    ],
)
async def test_bad_nodes_are_named(ids, words):
    async with saved_fleet(OLD, d=[OLD]) as gateway:
        [error] = (await gateway.query(PREVIEW, {"nodes": ids}))["errors"]
    assert error["extensions"]["code"] == "BAD_USER_INPUT"
    assert words in error["message"]


async def test_unread_device_classes_may_give_room():
    cards = devices.resource_slice("new", [devices.nvidia_card("new", n) for n in range(2)])
    found = await preview(OLD, node("new"), cards, replica("web", gpus=1))
    assert found["safe"] is None
    assert "DeviceClasses could not be read" in " ".join(found["uncheckedRules"])


async def test_a_preview_that_takes_too_long_ends_with_an_error(monkeypatch):
    monkeypatch.setattr("resolvers.queries.drain._MOST_SECONDS", 0)
    with pytest.raises(AssertionError, match=r"Ask about fewer nodes.*LIMIT_EXCEEDED"):
        await preview(OLD, replica("web"))
