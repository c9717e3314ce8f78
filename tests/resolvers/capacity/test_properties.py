"""What must hold for any objects, and for any text that we print."""

import asyncio
import json
from math import isclose

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.demo.objects import allocated_from, node, pod, reservation
from resolvers.core.duration import format_duration, parse_duration
from resolvers.kubernetes.kinds import PODS, RESERVATIONS
from resolvers.kubernetes.mirror.mirror import Mirror
from resolvers.model.quantity import format_quantity, parse_quantity
from resolvers.model.selector import Requirement, Selector, parse_selector
from tests.support.saved_fleet import hami_node_annotations, hami_pod, with_uid

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)

node_names = st.sampled_from(["a", "b", "c"])
cores = st.sampled_from([None, "0", "100m", "333m", "1.5", "7", "64"])
SLICED = {"nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "3"}
layouts = st.sampled_from(
    [
        {},
        {"gpus": 8},
        {"gpus": 8, "allocatable": {"nvidia.com/gpu": 6, "cpu": "30500m"}},
        {"gpus": 6, "labels": SLICED},
        {"gpus": 6, "annotations": hami_node_annotations(2, slots=3)},
        {"gpus": 30, "annotations": hami_node_annotations(3, failed=[1])},
        {"gpus": 1, "resources": {"nvidia.com/mig-3g.40gb": 2}},
        {"gpus": 4, "resources": {"koordinator.sh/gpu-core": 400}},
        {"annotations": {"node.koordinator.sh/reservation": '{"resources":{"cpu":"40"}}'}},
    ]
)
nodes = st.builds(
    lambda name, layout, ready, cordoned: node(name, ready=ready, unschedulable=cordoned, **layout),
    node_names,
    layouts,
    st.sampled_from([True, True, False]),
    st.sampled_from([False, False, True]),
)
pod_names = st.sampled_from("pqrstu")
users = st.sampled_from([{}, *(allocated_from(with_uid(reservation(name))) for name in "xy")])
pods = st.builds(
    pod,
    pod_names,
    node=st.none() | node_names,
    cpu=cores,
    gpus=st.integers(0, 5),
    requests=st.sampled_from(
        [
            {},
            {},
            {"nvidia.com/mig-3g.40gb": 1},
            {"koordinator.sh/gpu-core": 30},
            {"nvidia.com/gpumem": 9000},
        ]
    ),
    phase=st.sampled_from([None, None, "Succeeded"]),
    owner=st.sampled_from([None, "DaemonSet/d"]),
    annotations=users,
) | st.builds(
    hami_pod,
    pod_names,
    st.tuples(st.integers(0, 3), st.integers(0, 90000), st.integers(0, 100)),
    node=node_names,
)
reservations = st.builds(
    reservation,
    st.sampled_from("xy"),
    cpu=cores,
    gpus=st.integers(0, 5),
    node=node_names,
    phase=st.sampled_from(["Available", "Available", "Waiting", "Pending", "Failed"]),
).map(with_uid)
# An object, and whether the event deletes it.
events = st.lists(
    st.tuples(nodes | pods | reservations, st.sampled_from([False] * 3 + [True])), max_size=30
)


async def mirrored(history, *, publish_each):
    mirror = Mirror("c", 600, lambda: None)
    tables = {table.kind.name: table for table in mirror.tables}
    for table in mirror.tables:
        table.confirm()
    for changed, deleted in history:
        tables[changed["kind"]].apply(json.dumps(changed).encode(), deleted=deleted)
        if publish_each:
            await mirror.publish()
    await mirror.publish()
    return mirror.snapshot


@seeded
@given(events)
def test_the_accounting_adds_up_and_is_never_negative(history):
    snapshot = asyncio.run(mirrored(history, publish_each=False))
    for each in (*(one.capacity for one in snapshot.node_list), snapshot.capacity):
        sides = [
            each.total,
            each.overcommitted,
            each.requested,
            each.reserved,
            each.free,
            each.unavailable,
        ]
        for name in each.total.amounts:
            amounts = [side.amounts[name] for side in sides]
            assert min(amounts) >= 0
            assert sum(amounts[:2]) == sum(amounts[2:])
            assert each.free.amounts[name] <= each.allocatable.amounts[name]
        cards = [side.gpu for side in sides]
        assert min(cards) >= 0
        assert isclose(sum(cards[:2]), sum(cards[2:]), abs_tol=1e-5)
        assert 0 <= each.free_whole_gpus <= each.free.gpu + 1e-5


@seeded
@given(events)
def test_after_any_events_the_accounting_equals_one_built_from_scratch(history):
    last = {
        (changed["kind"], changed["metadata"]["name"]): (changed, gone) for changed, gone in history
    }
    left = [last[key] for key in sorted(last) if not last[key][1]]
    stepwise = asyncio.run(mirrored(history, publish_each=True))
    afresh = asyncio.run(mirrored(left, publish_each=False))
    assert stepwise.node_list == afresh.node_list
    assert stepwise.capacity == afresh.capacity
    assert stepwise[RESERVATIONS] == afresh[RESERVATIONS]
    assert {each.id: each for each in stepwise[PODS].values()} == {
        each.id: each for each in afresh[PODS].values()
    }


@seeded
@given(st.integers(-(2**63) + 1, 2**63 - 1), st.sampled_from([1, 10**6, 10**9]), st.booleans())
def test_quantities_round_trip(count, unit, binary):
    assert parse_quantity(format_quantity(count * unit, binary=binary)) == count * unit


@seeded
@given(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 10**6).map(lambda s: s * 10**9))
def test_durations_round_trip(nanoseconds):
    assert parse_duration(format_duration(nanoseconds)) == nanoseconds


words = st.sampled_from(["a", "in", "notin", "A-1_b.c", "0"])
keys = words | words.map("example.com/{}".format)
requirements = (
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(()))
    | st.builds(
        Requirement,
        keys,
        st.sampled_from(["In", "NotIn"]),
        st.lists(words | st.just(""), min_size=1).map(tuple),
    )
    | st.builds(
        Requirement, keys, st.sampled_from(["Gt", "Lt"]), st.tuples(st.integers(0, 999).map(str))
    )
)


@seeded
@given(st.lists(requirements, max_size=5))
def test_selectors_round_trip(terms):
    selector = Selector(tuple(terms))
    assert parse_selector(str(selector)) == selector
