"""Pod sets that compete for the same nodes."""

import pytest

from gateway.demo.autoscaler.simulator import AutoscalerSimulator
from gateway.demo.devices import (
    claim_spec,
    claim_template,
    device_class,
    from_template,
    nvidia_card,
    resource_slice,
)
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod
from tests.support.gateway import running_gateway
from tests.support.manifests import (
    HOST,
    ZONE,
    affinity,
    as_text,
    ask,
    counts,
    deployment,
    fit,
    job_set,
    template,
    unchecked,
    workload,
)
from tests.support.saved_fleet import saved_fleet
from tests.support.scale_up import machine

OWN = {"jobset.sigs.k8s.io/jobset-name": "w"}
APART = affinity("podAntiAffinity", HOST, OWN)


def nodes(count, cpu=64, gpus=8):
    names = [f"n{cpu}-{n}" for n in range(count)]
    return [node(name, cpu=cpu, gpus=gpus, labels={HOST: name, ZONE: "z"}) for name in names]


@pytest.mark.parametrize(
    ("fleet", "sets", "fits", "workers"),
    [
        # A small master fits beside any worker.
        (nodes(4), [(1, template(2)), (4, template(60, 8))], True, (4, 4)),
        # It fits beside none.
        (nodes(4), [(1, template(8)), (4, template(60, 8))], False, (3, 3)),
        (nodes(5), [(1, template(8)), (4, template(60, 8))], True, (4, 4)),
        # It may go to the node without GPUs, or take a worker's.
        (nodes(4) + nodes(1, 16, 0), [(1, template(8)), (4, template(60, 8))], None, (3, 4)),
        (nodes(2), [(1, template(1, 3)), (3, template(1, 3))], True, (3, 3)),
        (nodes(2), [(1, template(1, 3)), (2, template(1, 3)), (2, template(1, 3))], False, (1, 1)),
        (nodes(2), [(1, template(1, 8)), (1, template(2, 8)), (1, template(3, 8))], False, (0, 0)),
        # Two small pods may share a node, or spoil two.
        (nodes(3), [(2, template(1, 1)), (2, template(1, 8))], None, (1, 2)),
        (nodes(3), [(1, template(ports=[80])), (3, template(2, ports=[80]))], False, (2, 2)),
        (nodes(3), [(1, template(ports=[81])), (3, template(2, ports=[80]))], True, (3, 3)),
        (nodes(3), [(1, template()), (3, template(2, affinity=APART))], False, (2, 2)),
        (nodes(4), [(1, template()), (3, template(2, affinity=APART))], True, (3, 3)),
    ],
)
async def test_it_fits_only_if_it_does_wherever_the_scheduler_starts(fleet, sets, fits, workers):
    option = await fit(fleet, job_set(*sets))
    assert (option["fits"], counts(option)[-1]) == (fits, workers)
    assert bool(option["blockers"]) is not bool(fits)


async def test_each_set_sees_the_room_that_those_before_it_took():
    option = await fit(nodes(3), job_set((1, template(2, 8)), (2, template(1, 8))))
    placed = [each["placement"]["assignments"] for each in option["podSets"]]
    assert [[a["node"]["name"] for a in each] for each in placed] == [["n64-0"], ["n64-1", "n64-2"]]


async def test_affinity_to_another_set_is_no_certain_no():
    near = affinity("podAffinity", HOST, {"role": "master"})
    manifest = job_set((2, template(affinity=near)), (1, template(labels={"role": "master"})))
    option = await fit(nodes(2), manifest)
    assert (option["fits"], unchecked(option)) == (None, {"pod affinity between its pod sets"})


async def test_a_claim_that_sets_share_is_named():
    claims = [{"name": "c", "resourceClaimName": "w"}]
    sets = [(1, template(cores, resourceClaims=claims)) for cores in (1, 2)]
    claim = workload("resource.k8s.io/v1", "ResourceClaim", devices={})
    option = await fit(nodes(2), [job_set(*sets), claim])
    assert option["fits"] is None
    assert "a resource claim that its pod sets share" in unchecked(option)


async def test_sets_compete_for_devices_through_a_template_that_the_manifest_brings():
    slices = [resource_slice(n, [nvidia_card(n, i) for i in range(4)]) for n in ("n64-0", "n64-1")]
    fleet = [*nodes(2, gpus=0), *slices, device_class(), claim_template("other", claim_spec())]
    brought = claim_template("two", claim_spec(2))

    def manifest(cores, workers):
        sets = (1, cores), (workers, 1)
        return [job_set(*[(n, template(c, **from_template("two"))) for n, c in sets]), brought]

    for cores, workers, fits in ((1, 3, True), (1, 4, False), (2, 3, True), (2, 4, None)):
        assert (await fit(fleet, manifest(cores, workers)))["fits"] is fits
    assert (await fit(fleet, manifest(1, 3)[0]))["fits"] is False
    assert (await fit([*fleet, claim_template("two", claim_spec(4))], manifest(1, 3)))[
        "fits"
    ] is False


async def test_sets_that_run_one_after_the_other_need_not_fit_at_once():
    for count, fits in ((1, None), (2, False)):
        manifest = job_set((1, template(1, 8)), (count, template(1, 8)))
        manifest["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "s0", "status": "Complete"}]
        assert (await fit(nodes(1), manifest))["fits"] is fits


async def test_preemption_could_make_room_for_all_sets():
    low = pod("low", node="n64-0", gpus=8, spec={"priority": -1})
    option = await fit([*nodes(2), low], job_set((1, template(1, 8)), (1, template(2, 8))))
    assert option["fits"] is None
    assert "preemption of pods with a lower priority" in unchecked(option)


async def test_its_own_running_pods_are_counted_as_others_and_that_is_said():
    for owner, replicas, fits in (("w-5d", 1, None), ("w-5d", 2, False), ("w-x-5d", 1, False)):
        running = pod("p", node="n64-0", gpus=8, owner=f"ReplicaSet/{owner}")
        option = await fit([*nodes(1), running], deployment(replicas, template(1, 8)))
        assert option["fits"] is fits
        assert any("already runs" in each for each in unchecked(option)) is (owner == "w-5d")


async def test_clusters_that_fit_come_first_and_unread_ones_leave_it_open():
    manifest = deployment(2, template(1, 8))
    async with saved_fleet(a=nodes(1), b=nodes(2)) as gateway:
        both, one = await ask(gateway, manifest), await ask(gateway, manifest, clusters=["a"])
    assert [(o["cluster"]["id"], o["fits"]) for o in both["options"]] == [("b", True), ("a", False)]
    assert (both["fits"], one["fits"], len(one["options"])) == (True, False, 1)
    async with saved_fleet(*nodes(2), pods_known=False) as gateway:
        unread = await ask(gateway, manifest)
    assert (unread["fits"], unread["options"]) == (None, [])


async def test_a_quota_is_shared_between_the_sets():
    hard = {"requests.nvidia.com/gpu": "16"}
    quota = workload("v1", "ResourceQuota", {"namespace": "default"}, hard=hard)
    quota["status"] = {"hard": hard, "used": {"requests.nvidia.com/gpu": "0"}}
    for cores, workers, fits in ((1, 1, True), (2, 1, True), (1, 2, False), (2, 2, False)):
        manifest = job_set((1, template(cores, 8)), (workers, template(1, 8)))
        option = await fit([*nodes(9), quota], manifest)
        assert option["fits"] is fits
        assert {each["kind"] for each in option["blockers"]} == (set() if fits else {"ADMISSION"})


async def test_scale_up_adds_what_is_missing_after_the_earlier_sets(tmp_path):
    query = """query($m: String!) { workloadFit(manifest: $m) { options { podSets { placement {
      scaleUp { nodesToAdd hourlyPrice } } } } } }"""
    manifest = as_text(job_set((1, template(2, 8)), (3, template(1, 8))))
    async with (
        KubernetesSimulator(nodes(2)) as kubernetes,
        AutoscalerSimulator(kubernetes) as provider,
    ):
        provider.cloud.add_group("g", template=machine("t"), hourly_price=3)
        cluster = {
            "name": "c",
            "kubernetes": {"kubeconfig": str(kubernetes.write_kubeconfig(tmp_path / "config"))},
            "autoscaler": {"address": provider.address},
        }
        async with running_gateway({"clusters": [cluster]}) as gateway:
            [option] = (await gateway.data(query, {"m": manifest}))["workloadFit"]["options"]
    found = [each["placement"]["scaleUp"] for each in option["podSets"]]
    assert found == [[], [{"nodesToAdd": 2, "hourlyPrice": 6}]]
