"""What a manifest brings beside its workload, and what its cluster and namespace add."""

import pytest

from gateway.demo.devices import NVIDIA, claim_template, nvidia_card, resource_slice
from gateway.demo.objects import node
from tests.support.admission import limit_range, namespace, priority_class, quota, runtime_class
from tests.support.manifests import (
    HOST,
    affinity,
    counts,
    deployment,
    fit,
    job_set,
    template,
    unchecked,
    workload,
)
from tests.support.random_devices import device_classes, request, spec_of

GPU = "nvidia.com/gpu"
CLAIMING = template(resourceClaims=[{"name": "c", "resourceClaimTemplateName": "t"}])
TEMPLATE = claim_template("t", spec_of(request("gpus")))


def dra_node(version="v1.36.0", **options):
    made = node("dra", **options)
    made["status"]["nodeInfo"]["kubeletVersion"] = version
    return [made, resource_slice("dra", [nvidia_card("dra", n) for n in range(8)])]


@pytest.mark.parametrize(("version", "count"), [("v1.34.3", 0), ("v1.36.1-eks-1", 4)])
async def test_dra_serves_a_resource_that_a_removed_plugin_left_at_zero(version, count):
    nodes = dra_node(version, gpus=8, allocatable={GPU: 0})
    option = await fit([*device_classes(GPU), *nodes], deployment(1, template(gpus=2)))
    assert counts(option) == [(count, count)]


@pytest.mark.parametrize(("version", "least"), [("v1.34.3", 0), ("v1.35.0", 4)])
async def test_init_containers_reuse_devices_only_in_later_versions(version, least):
    pods = template(gpus=2, initContainers=template(gpus=2)["spec"]["containers"])
    option = await fit([*device_classes(GPU), *dra_node(version)], deployment(4, pods))
    assert counts(option) == [(least, 4)]


@pytest.mark.parametrize(("cpu", "gpus", "fits"), [(1, 2, None), (99, 2, False), (1, 9, False)])
async def test_unread_classes_may_serve_a_plain_request(cpu, gpus, fits):
    option = await fit(dra_node(), deployment(1, template(cpu, gpus)))
    assert option["fits"] is fits
    assert "DeviceClasses could not be read" in " ".join(unchecked(option))


@pytest.mark.parametrize(
    ("pods", "name", "fits"),
    [
        (CLAIMING, f"requests.{GPU}", None),
        (CLAIMING, f"{NVIDIA}.deviceclass.resource.k8s.io/devices", None),
        (CLAIMING, "other.deviceclass.resource.k8s.io/devices", True),
        (template(gpus=1), f"{NVIDIA}.deviceclass.resource.k8s.io/devices", None),
    ],
)
async def test_a_quota_counts_devices_however_they_are_asked_for(pods, name, fits):
    full = quota("default", {name: "0"}, {name: "0"})
    option = await fit([*device_classes(GPU), *dra_node(), TEMPLATE, full], deployment(1, pods))
    assert option["fits"] is fits


async def test_a_compute_domain_makes_its_template():
    channel = {"resourceClaimTemplate": {"name": "t"}}
    domain = workload("resource.nvidia.com/v1beta1", "ComputeDomain", channel=channel)
    objects = [*device_classes(), *dra_node(), claim_template("other", spec_of(request("gpus")))]
    option = await fit(objects, [domain, deployment(1, CLAIMING)])
    assert (option["fits"], unchecked(option)) == (None, {"the channel of its ComputeDomain"})


async def test_classes_and_limits_in_the_manifest_count_as_created():
    objects = [node("n", cpu=8), priority_class("other", 1), runtime_class("other")]
    pods = template(priorityClassName="high", runtimeClassName="kata")
    brought = [priority_class("high", 9), runtime_class("kata", {"cpu": "1"}), deployment(4, pods)]
    assert counts(await fit(objects, brought)) == [(4, 4)]
    small = limit_range("default", {"type": "Container", "max": {"cpu": "500m"}})
    assert (await fit(objects, [small, *brought]))["fits"] is False


def secured(**context):
    pods = template()
    pods["spec"]["containers"][0]["securityContext"] = context
    return pods


HARDENED = secured(
    allowPrivilegeEscalation=False,
    runAsNonRoot=True,
    seccompProfile={"type": "RuntimeDefault"},
    capabilities={"drop": ["ALL"]},
)


@pytest.mark.parametrize(
    ("level", "pods", "fits"),
    [
        ("privileged", template(hostIPC=True), True),
        ("baseline", template(), True),
        ("baseline", template(hostIPC=True), None),
        ("baseline", secured(capabilities={"add": ["IPC_LOCK"]}), None),
        ("restricted", template(), None),
        ("restricted", HARDENED, True),
    ],
)
async def test_a_pod_that_breaks_its_namespaces_security_level_may_be_refused(level, pods, fits):
    own = namespace("default")
    own["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": level}
    assert (await fit([node("n"), own], deployment(1, pods)))["fits"] is fits
    assert (await fit([node("n"), own], job_set((1, HARDENED), (1, pods))))["fits"] is fits


async def test_a_job_sets_pods_are_labelled_with_its_number_of_jobs():
    labels = {f"jobset.sigs.k8s.io/{each}-replicas": "1" for each in ("global", "group")}
    pods = template(affinity=affinity("podAntiAffinity", HOST, labels))
    assert counts(await fit([node("n")], job_set((2, pods)))) == [(1, 1)]


async def test_the_hosts_of_a_ray_replica_are_labelled():
    rule = affinity("podAntiAffinity", HOST, {"ray.io/replica-host-index": "0"})
    group = {"groupName": "g", "replicas": 2, "numOfHosts": 2, "template": template(affinity=rule)}
    head = {"template": template()}
    ray = workload("ray.io/v1", "RayCluster", headGroupSpec=head, workerGroupSpecs=[group])
    assert (await fit([node("n")], ray))["fits"] is None


@pytest.mark.parametrize(
    ("name", "used", "fits"),
    [
        ("count/deployments.apps", "2", None),
        ("count/replicasets.apps", "2", None),
        ("count/deployments.apps", "1", True),
        ("count/jobs.batch", "2", True),
    ],
)
async def test_a_quota_may_refuse_the_workload_itself(name, used, fits):
    objects = [node("n"), quota("default", {name: "2"}, {name: used})]
    assert (await fit(objects, deployment()))["fits"] is fits


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({GPU: 1, "nvidia.com/gpumem": 3000}, "HAMi shares none on 1 node"),
        ({"nvidia.com/mig-1g.10gb": 1}, "none is allocatable on 1 node"),
    ],
)
async def test_cards_that_are_not_divided_are_named_as_the_cause(limits, words):
    pods = template()
    pods["spec"]["containers"][0]["resources"] = {"limits": limits}
    option = await fit([node("n", gpus=8)], deployment(1, pods))
    assert words in option["blockers"][0]["message"]


async def test_a_containers_claim_must_be_the_pods():
    pods = template()
    pods["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    with pytest.raises(AssertionError, match=r"claims\[0\].name is not among the pod"):
        await fit([node("n")], deployment(1, pods))


@pytest.mark.parametrize(
    ("version", "kind", "label", "fits"),
    [
        ("v1", "MPIJob", {"replica-type": "worker"}, False),
        ("v2beta1", "MPIJob", {"replica-type": "worker"}, True),
        ("v1", "PyTorchJob", {"job-role": "master"}, None),
    ],
)
async def test_kubeflows_workers_have_their_operators_labels(version, kind, label, fits):
    labels = {f"training.kubeflow.org/{key}": value for key, value in label.items()}
    pods = template(affinity=affinity("podAntiAffinity", HOST, labels))
    key = f"{kind.removesuffix('Job').lower()}ReplicaSpecs"
    spec = {key: {"Worker": {"replicas": 2, "template": pods}}}
    job = workload(f"kubeflow.org/{version}", kind, **spec)
    assert (await fit([node("n")], job))["fits"] is fits
