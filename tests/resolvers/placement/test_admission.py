"""What admission does to a `placement` question, and to a reservation."""

import json

import pytest

from gateway.demo.objects import container, node, pod, taint
from resolvers.kubernetes.kinds.pod_template import demand_of_template
from resolvers.placement.engine import Placement
from resolvers.placement.request import PodSet
from tests.support.admission import (
    NODE,
    cluster_with,
    limit_range,
    namespace,
    priority_class,
    quota,
    runtime_class,
)
from tests.support.drains import PREVIEW, budget, fates, replica
from tests.support.gateway import eventually, gateway_without_socket, running_gateway
from tests.support.hubs import Hub
from tests.support.saved_fleet import saved_fleet
from tests.support.scale_up import machine, site
from tests.support.writes import reserve, scripted_cluster, succeed

GPU, AMD = "nvidia.com/gpu", "amd.com/gpu"
GPU_QUOTA = f"requests.{GPU}"
EKS = {"eks.amazonaws.com/nodegroup": "gpu"}
PLACE = """query($input: PlacementInput!) { placement(input: $input) { options { cluster { name }
  fits maxReplicas certainty uncheckedRules blockers { kind subject message } } } }"""


async def options(gateway, **question):
    data = await gateway.data(PLACE, {"input": question})
    return {each["cluster"]["name"]: each for each in data["placement"]["options"]}


async def ask(gateway, **question):
    return (await options(gateway, **question))["c"]


def blockers(option):
    return [(each["kind"], each["subject"]) for each in option["blockers"]]


def tainted(name="n", kubelet="v1.33.1", **more):
    made = node(name, **{"gpus": 8, "taints": [taint(GPU, "present")], **more})
    made["status"].setdefault("nodeInfo", {})["kubeletVersion"] = kubelet
    return made


async def test_managed_clouds_let_gpu_pods_onto_tainted_gpu_nodes():
    group = "azure:///subscriptions/s/resourceGroups/{}/providers/vm/0"
    managed = {
        "eks": [tainted(labels=EKS)],
        "karpenter": [tainted(kubelet="v1.33.1-eks-113cf36", provider_id="aws:///a/i-1")],
        "gke": [tainted(kubelet="v1.33.1-gke.100", provider_id="gce://p/z/n")],
        "aks": [tainted(provider_id=group.format("MC_a_b_westus"))],
    }
    others = {
        "ec2": [tainted(provider_id="aws:///a/i-1")],
        "azure": [tainted(provider_id=group.format("mine"))],
        "anywhere": [tainted(kubelet="v1.33.1-eks-113cf36", provider_id="vsphere://1")],
    }
    async with saved_fleet(**managed, **others) as gateway:
        found = await options(gateway, requests={"gpus": 8})
        assert {name for name, each in found.items() if each["fits"]} == set(managed)
        assert not any(each["uncheckedRules"] for each in found.values())
        assert not any(o["fits"] for o in (await options(gateway, requests={"cpu": 1})).values())


@pytest.mark.parametrize(("setting", "labels"), [(True, {}), (False, EKS)])
async def test_the_setting_overrides_what_the_nodes_suggest(tmp_path, setting, labels):
    path = tmp_path / "c.json"
    path.write_text(json.dumps({"kind": "List", "items": [tainted(labels=labels), pod("p")]}))
    kubernetes = {"files": [str(path)], "extended_resource_toleration": setting}
    async with gateway_without_socket({"clusters": [{"name": "c", "kubernetes": kubernetes}]}) as g:
        assert (await ask(g, requests={"gpus": 1}))["fits"] is setting


async def test_a_count_of_gpus_tolerates_only_each_nodes_own_resource():
    nodes = [
        tainted("nvidia", labels=EKS),
        tainted("amd", gpus=0, resources={AMD: 4}, taints=[taint(AMD)]),
        tainted("amd-with-the-other-taint", gpus=0, resources={AMD: 2}),
        tainted("no-execute", taints=[taint(GPU, None, "NoExecute")]),
    ]
    async with saved_fleet(*nodes) as gateway:
        assert (await ask(gateway, requests={"gpus": 1}))["maxReplicas"] == 12


async def test_new_nodes_get_the_toleration(tmp_path):
    async with site(tmp_path, [node("system", labels=EKS)]) as (provider, scale_up):
        provider.cloud.add_group("g", template=machine("t", taints=[taint(GPU)]))
        assert await scale_up(replicas=2, requests={"gpus": 8}) == [("g", 2, 0, True, None)]


async def test_each_child_is_judged_by_its_own_nodes(tmp_path):
    async with Hub(tmp_path) as hub:
        hub.join("managed", nodes=0).put(tainted(labels=EKS))
        hub.join("own", nodes=0).put(tainted())
        async with running_gateway({"clusters": [hub.cluster()]}) as gateway:

            async def check():
                found = await options(gateway, requests={"gpus": 1})
                assert sorted(each["maxReplicas"] for each in found.values()) == [0, 0, 8]

            await eventually(check)


async def test_a_reservation_is_written_with_the_toleration(tmp_path):
    async with scripted_cluster(tmp_path, [tainted(labels=EKS)]) as c, c.gateway() as gateway:
        await succeed(gateway, reserve(replicas=1))
        expected = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
        assert c.template("job-0")["tolerations"] == [expected]


async def test_a_quota_with_four_gpus_left_refuses_eight():
    async with saved_fleet(node("n", gpus=8), quota("ml", {GPU_QUOTA: 16}, {GPU_QUOTA: 12})) as g:
        refused = await ask(g, requests={"gpus": 8}, namespace="ml")
        assert (refused["fits"], refused["certainty"]) == (False, "EXACT")
        assert blockers(refused) == [("ADMISSION", "budget")]
        assert f"4 of 16 {GPU_QUOTA} left, and each takes 8" in refused["blockers"][0]["message"]
        assert (await ask(g, requests={"gpus": 2}, namespace="ml"))["maxReplicas"] == 2
        assert (await ask(g, requests={"gpus": 8}, namespace="other"))["fits"]
        assert (await ask(g, requests={"gpus": 8}))["fits"]


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([quota("ml", {"pods": 0}, {"pods": 0}, scopes=["OfTomorrow"])], "OfTomorrow"),
        ([quota("ml", {"pods": 99})], "not been counted"),
        (
            [quota("ml", {GPU_QUOTA: 1}, {GPU_QUOTA: 0}), node("amd", resources={AMD: 8})],
            "gpuResource",
        ),
        (
            [limit_range("ml", {"type": "Container", "default": {"cpu": n}}, name=n) for n in "12"],
            "which LimitRange",
        ),
    ],
)
async def test_what_cannot_be_judged_gives_an_upper_bound(objects, named):
    async with saved_fleet(node("n", gpus=8), *objects) as gateway:
        option = await ask(gateway, requests={"gpus": 1}, namespace="ml")
    assert (option["fits"], option["certainty"]) == (False, "UPPER_BOUND")
    assert option["maxReplicas"] >= 8
    assert named in option["uncheckedRules"][0]


async def test_a_limit_range_fills_in_and_bounds_requests():
    bounds = limit_range("ml", {"type": "Container", "max": {"cpu": 16, GPU: 4}})
    async with saved_fleet(node("n", cpu=32, gpus=8), bounds) as gateway:
        assert (await ask(gateway, requests={"gpus": 1}, namespace="ml"))["maxReplicas"] == 2
        assert (await ask(gateway, requests={"gpus": 1}))["maxReplicas"] == 8
        refused = await ask(gateway, requests={"gpus": 8}, namespace="ml")
        assert blockers(refused) == [("ADMISSION", "bounds")]


async def test_unread_objects_are_named_only_where_they_could_apply():
    async with saved_fleet(node("n", gpus=8), admission_known=False) as gateway:
        assert (await ask(gateway, requests={"gpus": 1}))["uncheckedRules"] == []
        option = await ask(gateway, requests={"gpus": 1}, namespace="ml")
    assert (option["fits"], option["certainty"]) == (True, "EXACT")
    assert option["uncheckedRules"] == [
        "the LimitRanges of ml, which could not be read",
        "the ResourceQuotas of ml, which could not be read",
    ]


async def test_a_terminating_namespace_refuses_and_a_missing_one_is_a_note():
    async with saved_fleet(node("n"), namespace("old", terminating=True)) as gateway:
        old = await ask(gateway, requests={"cpu": 1}, namespace="old")
        new = await ask(gateway, requests={"cpu": 1}, namespace="new")
    assert blockers(old) == [("ADMISSION", "old")]
    assert new["fits"] and new["uncheckedRules"] == ["namespace new, which does not exist yet"]


async def test_more_pods_like_one_need_quota_and_classes_but_no_second_overhead():
    main = container(cpu=3)
    main["resources"]["limits"] = {"cpu": "5"}
    spec = {"containers": [main], "runtimeClassName": "kata", "overhead": {"cpu": "1"}}
    like = pod("p", namespace="ml", spec=spec | {"priorityClassName": "high", "priority": 9})
    classes = [node("n", cpu=32), runtime_class("kata", {"cpu": "1"}), priority_class("high", 9)]
    async with saved_fleet(
        *classes,
        like,
        limited=[*classes, quota("ml", {"limits.cpu": 30}, {"limits.cpu": 6})],
        bare=[node("n"), runtime_class("other"), priority_class("other", 1)],
    ) as gateway:
        found = await options(gateway, likePod="pod:c/ml/p")
    assert [found[name]["maxReplicas"] for name in ("c", "limited", "bare")] == [8, 4, 0]
    assert (found["c"]["certainty"], found["c"]["uncheckedRules"]) == ("EXACT", [])
    assert blockers(found["bare"]) == [("ADMISSION", "high"), ("ADMISSION", "kata")]


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"containers": []}, "spec.containers"),
        ({"containers": "s3cret"}, "spec.containers"),
        (
            {"initContainers": [{"resources": {"limits": {"cpu": "s3cret"}}}]},
            "spec.initContainers[0].resources.limits.cpu",
        ),
        ({"overhead": {"s3cret s3cret": 1}}, "spec.overhead"),
        ({"volumes": [{"persistentVolumeClaim": "s3cret"}]}, "spec.volumes[0]"),
        ({"resourceClaims": ["s3cret"]}, "spec.resourceClaims[0]"),
        (
            {"topologySpreadConstraints": [{"whenUnsatisfiable": "s3cret"}]},
            "spec.topologySpreadConstraints[0].whenUnsatisfiable",
        ),
    ],
)
def test_a_broken_template_gets_the_path_and_never_the_value(spec, path):
    with pytest.raises(ValueError) as raised:
        demand_of_template({"spec": {"containers": [{}]} | spec}, "ml", None)
    assert str(raised.value).startswith(f"{path}: ")
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(("hard", "expected"), [(4, ["MOVES"] * 2), (2, ["MOVES", "NO_ROOM"])])
async def test_a_replacement_takes_the_quota_that_its_evicted_pod_gives_back(hard, expected):
    full = quota("default", {GPU_QUOTA: hard}, {GPU_QUOTA: 4})
    pods = [replica("a", gpus=2), replica("b", gpus=2), budget("none")]
    async with saved_fleet(node("old", gpus=8), node("new", gpus=8), full, *pods) as gateway:
        found = (await gateway.data(PREVIEW, {"nodes": ["node:c/old"]}))["drainPreview"]
    assert sorted(fates(found).values()) == expected
    assert (found["safe"] is True) == (hard == 4)


async def test_a_pod_that_exists_is_not_held_to_the_quota():
    full = quota("default", {"pods": 1}, {"pods": 1})
    async with saved_fleet(node("n"), pod("p", gpus=1), full) as gateway:
        data = await gateway.data("{ pods { items { diagnosis { blockers { kind } } } } }")
        another = await ask(gateway, likePod="pod:c/default/p")
    assert data["pods"]["items"][0]["diagnosis"]["blockers"] == [{"kind": "CAPACITY"}]
    assert ("ADMISSION", "budget") in blockers(another)


def test_a_reservation_is_not_held_to_the_quota():
    cluster = cluster_with([quota("ml", {"pods": 0}, {"pods": 0})])
    demand = demand_of_template({"spec": {"containers": [container(cpu=1)]}}, "ml", None)
    assert not Placement(cluster, PodSet(demand, 1), [NODE]).fits
    assert Placement(cluster, PodSet(demand, 1, are_reservations=True), [NODE]).fits
