"""Devices in the shapes that the drivers' source code gives them."""

import pytest

from gateway.demo.devices import ADDRESS, allocated_claim, device, nvidia_card, resource_slice
from tests.support.dra import AMD, INTEL, answer
from tests.support.saved_fleet import GIB

pytestmark = pytest.mark.parametrize("order", [1, -1])
MI300X = {"productName": "AMD_Instinct_MI300X"}


def counters(name, **amounts):
    return name, {key.replace("_", "-"): {"value": str(n)} for key, n in amounts.items()}


def drawing(name, **amounts):
    name, drawn = counters(name, **amounts)
    return {"consumesCounters": [{"counterSet": name, "counters": drawn}]}


def counter_set(name, **amounts):
    return dict(zip(("name", "counters"), counters(name, **amounts), strict=True))


def amd_function(name, address, is_virtual, **attributes):
    own = {"type": "vfio", "pciAddr": address, ADDRESS: address, "isVF": {"bool": is_virtual}}
    return device(name, own | MI300X | attributes)


async def test_amds_passthrough_functions_are_parts_of_their_cards(order):
    # The first card's driver hides the card itself, and one of its four functions is missing.
    quarters = [
        amd_function(f"quarter-{n}", f"0000:05:02.{n}", True, partitionProfile="qpx")
        for n in range(3)
    ]
    only = amd_function("only", "0000:15:02.0", True, partitionProfile="spx")
    devices = [*quarters, only, amd_function("card", "0000:25:00.0", False)]
    claim = allocated_claim("c", "n", ["quarter-1"], AMD)
    found = await answer(resource_slice("n", devices[::order], AMD), claim)
    assert (found.cards(), found.gpu["model"]) == ((3, 0.25, 2.5, 2), "MI300X")


async def test_amds_compute_functions_are_told_from_cards_by_their_counters(order):
    name = "pf-0000-05-00-0-counter-set"
    slots = {"0000:05:00.0": 2, "0000:05:02.0": 1, "0000:05:02.1": 1}
    devices = [
        device(f"gpu-{n}", {"type": "amdgpu", ADDRESS: at}, **drawing(name, vf_slots=slots[at]))
        for n, at in enumerate(slots)
    ]
    sets = [counter_set(name, vf_slots=2)]
    published = resource_slice("n", devices[::order], AMD, sharedCounters=sets)
    found = await answer(published, allocated_claim("c", "n", ["gpu-1"], AMD))
    assert found.cards() == (1, 0.5, 0.5, 0)


def amd_layout(name, partitions):
    kind = "amdgpu" if partitions == 1 else "amdgpu-partition"
    capacity = {"partitions": {"value": str(partitions)}, "memory": {"value": "192Gi"}}
    return device(
        name,
        {"type": kind, "computePartition": name[:3], "pciAddr": "0000:05:00.0"} | MI300X,
        capacity=capacity,
        allowMultipleAllocations=partitions > 1,
        **drawing("gpu-0-mutex", partition_mode=1),
    )


@pytest.mark.parametrize(("shares", "expected"), [(0, (1, 0, 1, 1)), (3, (1, 0.375, 0.625, 0))])
async def test_amds_automatic_mode_lists_each_layout_as_one_device(order, shares, expected):
    layouts = {"spx-nps1": 1, "dpx-nps2": 2, "cpx-nps1": 8, "cpx-nps4": 8}
    devices = [amd_layout(*each) for each in layouts.items()]
    sets = [counter_set("gpu-0-mutex", partition_mode=1)]
    eighth = {"consumedCapacity": {"partitions": "1", "memory": "24Gi"}}
    found = await answer(
        resource_slice("n", devices[::order], AMD, sharedCounters=sets),
        *(allocated_claim(f"c{n}", "n", ["cpx-nps4"], AMD, **eighth) for n in range(shares)),
    )
    assert (found.cards(), found.gpu["memoryPerCard"]) == (expected, 192 * GIB)


def intel(kind, address, model="Flex 170", health="Unknown"):
    attributes = {"type": kind, "model": model, "health": health, ADDRESS: address}
    return device(address.replace(":", "-").replace(".", "-"), attributes, "0")


async def test_intels_eighth_virtual_function_is_on_the_same_card(order):
    functions = [intel("vf", f"0000:03:0{n // 8}.{n % 8}") for n in range(1, 17)]
    devices = [intel("gpu", "0000:03:00.0"), *functions, intel("gpu", "0000:04:00.0")]
    claim = allocated_claim("c", "n", ["0000-03-01-2"], INTEL)
    found = await answer(resource_slice("n", devices[::order], INTEL), claim)
    assert found.cards() == (2, 0.0625, 1.9375, 1)


@pytest.mark.parametrize(("named", "model"), [("A40/A50", "A40/A50"), ("Unknown", None)])
async def test_intels_models_and_health(order, named, model):
    cards = [intel("gpu", "0000:03:00.0", named), intel("gpu", "0000:04:00.0", named, "Unhealthy")]
    found = await answer(resource_slice("n", cards[::order], INTEL))
    assert (found.cards(), found.gpu["model"]) == ((2, 0, 1, 1), model)
    assert found.gpu["memoryPerCard"] is None


def passthrough(index):
    attributes = {"type": "vfio", "uuid": f"invented-{index}", ADDRESS: f"0000:1{index}:00.0"}
    return device(f"gpu-vfio-{index}", attributes | {"productName": "GH100 [H100 SXM5 80GB]"})


async def test_nvidias_passthrough_twin_is_of_the_cards_model_and_fails_with_it(order):
    lost = nvidia_card("n", 0, taints=[{"key": "gpu.nvidia.com/gpu-lost", "effect": "NoSchedule"}])
    found = await answer(resource_slice("n", [lost, passthrough(0), passthrough(1)][::order]))
    assert (found.cards(), found.gpu["model"]) == ((2, 0, 1, 1), "H100")


async def test_a_node_whose_cards_differ_is_named_after_all_and_sized_by_the_smallest(order):
    cards = [nvidia_card("n", 0), nvidia_card("n", 1, "Tesla T4", "15Gi")]
    found = await answer(resource_slice("n", cards[::order]))
    assert (found.gpu["model"], found.gpu["memoryPerCard"]) == ("H100+T4", 15 * GIB)


# An H100's profiles: compute slices, memory slices, and the memory slices that each can start at.
PROFILES = {
    "1g.10gb": (1, 1, range(7)),
    "1g.10gb+me": (1, 1, range(7)),
    "1g.20gb": (1, 2, (0, 2, 4, 6)),
    "2g.20gb": (2, 2, (0, 2, 4)),
    "3g.40gb": (3, 4, (0, 4)),
    "4g.40gb": (4, 4, (0,)),
    "7g.80gb": (7, 8, (0,)),
}


def slices_of(compute, size, start):
    return {"multiprocessors": compute} | {f"memory_{n}": 1 for n in range(start, start + size)}


@pytest.mark.parametrize(
    ("taken", "used", "free"),
    [
        ([], 0, 7),
        (["1g.10gb-0"], 1, 6),
        (["3g.40gb-0"], 3, 3),
        (["1g.20gb-0", "1g.20gb-2", "1g.20gb-4"], 3, 1),
        (["3g.40gb-0", "3g.40gb-4"], 6, 0),
    ],
)
async def test_dynamic_mig_has_free_what_its_partitions_can_take_together(order, taken, used, free):
    devices = [
        device(
            f"{profile}-{start}",
            {"type": "mig", "parentUUID": "GPU-0", "profile": profile, "productName": "H100"},
            **drawing("card", **slices_of(compute, size, start)),
        )
        for profile, (compute, size, starts) in PROFILES.items()
        for start in starts
    ]
    sets = [counter_set("card", **slices_of(7, 8, 0))]
    published = resource_slice("n", devices[::order], sharedCounters=sets)
    found = await answer(published, *[allocated_claim("c", "n", taken)] * bool(taken))
    assert found.cards() == (1, round(used / 7, 4), round(free / 7, 4), 0)


async def test_partitions_that_overlap_in_too_many_ways_are_not_searched_for_ever(order):
    attributes = {"type": "amdgpu-partition", ADDRESS: "0000:05:00.0"}
    devices = [device(f"p{n}", attributes, **drawing("card", **{f"c{n}": 1})) for n in range(32)]
    sets = [counter_set("card", **{f"c{n}": 1 for n in range(32)})]
    found = await answer(resource_slice("n", devices[::order], AMD, sharedCounters=sets))
    assert found.is_flagged("too many ways")
