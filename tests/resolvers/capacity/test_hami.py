"""HAMi's cards, one by one."""

import json

import pytest

from gateway.demo.objects import container, node, pod, reservation
from tests.support.counted import FLAGGED, counted, hami_card, hami_node, most, nvidia, other
from tests.support.saved_fleet import GIB, MIB, hami_pod, only_node

ALLOCATED = "hami.io/vgpu-devices-allocated"
TWO = hami_card(0), hami_card(1)
MI300X = [hami_card(n, 196608, "AMD_Instinct_MI300X_VF", devcore=304) for n in range(8)]


async def test_amds_cards_are_the_registered_ones():
    given = {"hami.io/amd-devices-allocated": "GPU-0,AMD_Instinct_MI300X_VF,49152,152:;"}
    asked = {"amd.com/gpu": 1, "amd.com/gpumem": 49152, "amd.com/gpucores": 50}
    objects = (
        hami_node(*MI300X, vendor="amd"),
        pod("p", node="n", requests=asked, annotations=given),
    )
    found = await counted(*objects)
    assert (found.cards(), found.gpu) == ((8, 0.5, 7.5, 7), ("MI300X", 192 * GIB))
    assert (found.pods, found.findings) == ({"p": 0.5}, [])
    assert await most(objects, likePod="pod:c/default/p") == 15
    # A share that names no compute takes all of it.
    assert await most(objects, {"gpuMemory": "1Gi"}) == 7
    assert await most(objects, {"gpuMemory": "1Gi", "gpuResource": "nvidia.com/gpu"}) == 0


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("labels", [{}, nvidia(count=2, memory=11264)])
async def test_a_filter_on_memory_holds_for_each_card(order, labels):
    cards = [hami_card(n, 11264 * (n + 1), "NVIDIA GeForce RTX 2080 Ti") for n in range(2)]
    machine, large = hami_node(*cards[::order], labels=labels), {"minGpuMemory": "20Gi"}
    assert (await counted(machine)).gpu == ("RTX 2080 Ti", 11 * GIB)
    assert await most([machine], {"gpus": 1}, nodes=large) == 1
    assert await most([machine], {"gpuMemory": "5Gi"}, nodes=large) == 4
    assert await most([machine, hami_pod("p", (1, 1, 0))], {"gpus": 1}, nodes=large) == 0


async def test_a_filter_on_the_model_holds_for_each_card():
    cards = hami_card(0, 15360, "Tesla T4"), hami_card(1, 15360, "Tesla T4"), hami_card(2)
    machine = hami_node(*cards, labels=nvidia(count=1, product="NVIDIA-A100-SXM4-80GB"))
    found = await counted(machine)
    assert (found.cards(), found.gpu[0], found.findings) == ((3, 0, 3, 3), "A100+T4", [])
    for nodes, fit in [
        ({"gpuModels": ["t4"]}, 2),
        ({"gpuModels": ["A100"]}, 1),
        ({"gpuModels": ["A100+T4"]}, 3),
        ({"gpuModels": ["T4"], "minGpuMemory": "20Gi"}, 0),
        ({"gpuModels": ["A100"], "minFreeWholeGpus": 2}, 0),
    ]:
        assert await most([machine], {"gpus": 1}, nodes=nodes) == fit


async def test_a_renamed_resource_is_found_by_its_slots():
    cards, renamed = [hami_card(n) for n in range(4)], "nvidia.com/vgpu"
    machine = hami_node(*cards, resources={renamed: 40, "nvidia.com/gpu": 0})
    found = await counted(machine)
    assert (found.cards(), found.findings) == ((4, 0, 4, 4), [])
    assert await most([machine], {"gpus": 2}) == 2
    assert await most([machine], other({renamed: 2})) == 2
    waiting = pod("p", requests={renamed: 2, "nvidia.com/gpumem": 40960})
    assert await most([machine, waiting], likePod="pod:c/default/p") == 4


@pytest.mark.parametrize("resources", [{"nvidia.com/gpu": 8}, {"example.com/vgpu": 7}])
async def test_a_registration_that_the_resources_contradict_is_flagged(resources):
    found = await counted(hami_node(*TWO, resources=resources))
    assert found.cards() == FLAGGED and found.is_flagged("HAMi registers 20 slots")


@pytest.mark.parametrize(("listed", "free"), [("GPU-0, GPU-1,", 0), ("GPU-1,GPU-9", 1), (" ", 2)])
async def test_cordoned_cards_take_nothing(listed, free):
    machine = hami_node(*TWO, annotations={"hami.io/device-cordon": listed})
    found = await counted(machine)
    assert found.cards() == (2, 0, free, free)
    assert ("device-cordon" in found.messages, "Xid" in found.messages) == (free < 2, False)
    assert await most([machine], {"gpuMemory": "40Gi"}) == 2 * free
    shown = await only_node("gpu { cards { cordoned } }", machine)
    assert sum(not card["cordoned"] for card in shown["gpu"]["cards"]) == free


def profile(name, mebibytes, core, size, starts):
    places = [{"start": start, "size": size} for start in starts]
    return {"name": name, "memoryMB": mebibytes, "core": core, "placements": places}


PROFILES = [
    profile("7g.79gb", 80384, 100, 8, [0]),
    profile("1g.10gb", 9728, 15, 1, range(7)),
    profile("2g.20gb", 19968, 29, 2, [0, 2, 4]),
    profile("3g.40gb", 40192, 43, 4, [0, 4]),
]
REGISTERED_MIG = hami_node(hami_card(0, mode="mig", migProfiles=PROFILES))
LEGACY = "GPU-0,10,81920,100,NVIDIA-NVIDIA A100-SXM4-80GB,0,true,0,mig:"
LEGACY_MIG = node("n", gpus=10, annotations={"hami.io/node-nvidia-register": LEGACY})


@pytest.mark.parametrize("machine", [REGISTERED_MIG, LEGACY_MIG], ids=["2.10", "2.7"])
async def test_shares_of_a_mig_card_round_up_to_profiles(machine):
    sizes = {"1Gi": 7, "11Gi": 3, "24Gi": 2, "41Gi": 1, "81Gi": 0}
    assert {size: await most([machine], {"gpuMemory": size}) for size in sizes} == sizes
    assert await most([machine], {"gpus": 2, "gpuMemory": "1Gi"}) == 3


@pytest.mark.parametrize(("starts", "halves"), [((2, 3), 1), ((None, None), 1), ((3, 4), 0)])
async def test_a_mig_instance_blocks_the_profiles_that_overlap_it(starts, halves):
    user = hami_pod("p", *[(0, 9728, 15)] * len(starts))
    places = [
        {"deviceIndex": n, "placement": {"start": s, "size": 1}} for n, s in enumerate(starts)
    ]
    if all(starts):
        user["metadata"]["annotations"]["hami.io/vgpu-mig-allocations"] = json.dumps(places)
    assert await most([REGISTERED_MIG, user], {"gpuMemory": "24Gi"}) == halves


@pytest.mark.parametrize(
    ("share", "small", "medium"),
    [
        ("[0-0],NVIDIA,10240,14", 6, 0),
        ("[1-0],NVIDIA,10240,14", 3, 3),
        ("[2-0],NVIDIA,40960,42", 1, 1),
    ],
)
async def test_an_older_hami_keeps_a_used_cards_geometry(share, small, medium):
    objects = LEGACY_MIG, pod("p", node="n", gpus=1, annotations={ALLOCATED: f"GPU-0{share}:;"})
    assert await most(objects, {"gpuMemory": "1Gi"}) == small
    assert await most(objects, {"gpuMemory": "11Gi"}) == medium


def with_init(card, state):
    given = {ALLOCATED: f"GPU-{card},NVIDIA,81920,0:;GPU-0,NVIDIA,8192,0:;"}
    spec = {"initContainers": [container("early", gpus=1)]}
    made = pod("p", node="n", gpus=1, annotations=given, spec=spec, phase="Pending")
    made["status"]["initContainerStatuses"] = [{"name": "early", "state": state}]
    return made


@pytest.mark.parametrize("state", [{"running": {}}, {"terminated": {"exitCode": 1}}])
async def test_an_init_container_holds_its_share_until_it_succeeds(state):
    objects = hami_node(hami_card(0)), with_init(0, state)
    assert await most(objects, {"gpuMemory": "8Gi"}) == 0
    assert (await counted(hami_node(*TWO), with_init(1, state))).cards() == (2, 1.1, 0.9, 0)


async def test_a_finished_init_container_holds_nothing():
    done = with_init(1, {"terminated": {"exitCode": 0}})
    found = await counted(hami_node(*TWO), done)
    assert (found.cards(), found.pods) == ((2, 0.1, 1.9, 1), {"p": 0.1})
    done["metadata"]["annotations"][ALLOCATED] = "GPU-1,NVIDIA,81920,0:;;"
    assert (await counted(hami_node(*TWO), done)).cards() == (2, 0, 2, 2)


@pytest.mark.parametrize(
    ("card", "memory"),
    [
        (hami_card(0, 163840), 80 * GIB),
        (hami_card(0, 163840, "NVIDIA-A100"), None),
        (hami_card(0, 258787, "NVIDIA-NVIDIA H20-3e"), 141 * GIB),
        (hami_card(0, 73728, "NVIDIA GeForce RTX 3080", devcore=300), None),
        (hami_card(0, 81559, "NVIDIA H100 80GB HBM3"), 81559 * MIB),
    ],
)
async def test_scaled_memory_is_not_a_cards_own(card, memory):
    assert (await counted(hami_node(card))).gpu[1] == memory


async def test_a_reservation_holds_none_of_its_cards():
    objects = hami_node(*TWO), reservation("r", gpus=2, cpu=4, node="n", phase="Available")
    found = await counted(*objects)
    assert (found.cards(), found.reserved, found.available) == ((2, 0, 2, 2), 0, [0])
    assert await most(objects, {"gpus": 1}) == 2
    assert await most(objects, {"cpu": 4}) == 7


async def test_vgpus_under_hami_are_a_finding():
    found = await counted(hami_node(hami_card(0, 4096, "NVIDIA A10-4Q")))
    assert found.is_flagged("A10-4Q vGPU")


@pytest.mark.parametrize(
    ("cards", "reason"),
    [
        ((hami_card(0), hami_card(0)), "listed twice"),
        ((hami_card(0, product="NVIDIA Z9", mode="mig"),), "MIG profiles of 'NVIDIA Z9'"),
        ((hami_card(0, migProfiles=[profile("1g", 1, 1, 99, [0])]),), "size"),
    ],
)
async def test_a_malformed_registration_costs_only_its_node(cards, reason):
    found = await counted(hami_node(*cards), node("sound", gpus=8))
    assert (found.cards(), found.cards("sound")) == (FLAGGED, (8, 0, 8, 8))
    assert found.is_flagged(reason) and "hami.io/node-nvidia-register" in found.messages


@pytest.mark.parametrize(
    "annotations",
    [
        {ALLOCATED: "GPU-0,NVIDIA,lots"},
        {ALLOCATED: "GPU-0,NVIDIA,1,0:;", "hami.io/vgpu-mig-allocations": "[{}]"},
    ],
)
async def test_a_pod_with_a_malformed_allocation_is_named_and_charged_its_request(annotations):
    found = await counted(hami_node(*TWO), pod("p", node="n", gpus=1, annotations=annotations))
    assert found.cards() == (2, 1, 1, 1)
    assert found.is_flagged(f"{list(annotations)[-1]} annotation of the pod default/p")


async def test_an_early_releases_registration_is_read():
    cards = "".join(f"GPU-{n},10,32768,100,NVIDIA-Tesla V100-PCIE-32GB,0,true:" for n in "ab")
    machine = node("n", gpus=20, annotations={"4pd.io/node-nvidia-register": cards})
    found = await counted(machine, pod("p", node="n", gpus=1, requests={"nvidia.com/gpumem": 8192}))
    assert (found.cards(), found.findings) == ((2, 0.25, 1.75, 1), [])


async def test_shares_on_a_node_with_no_registration_are_a_finding():
    share = pod("p", node="n", gpus=1, requests={"nvidia.com/gpumem": 8192})
    assert (await counted(node("n", gpus=20), share)).is_flagged("as nvidia.com/gpumem")


async def test_more_units_than_registered_slots_are_a_finding():
    found = await counted(hami_node(hami_card(0), resources={"nvidia.com/gpu": 80}))
    assert found.cards()[0] == 1 and found.is_flagged("only 10 of its 80")


@pytest.mark.parametrize(
    ("product", "memory"), [("RTX 3090", 24 * 2**30), ("Tesla P40", 24 * 2**30), ("RTX 4090", None)]
)
async def test_scaled_memory_of_other_common_cards(product, memory):
    assert (await counted(hami_node(hami_card(0, 49152, product)))).gpu[1] == memory
