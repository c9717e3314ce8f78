"""Pods that do not run, each for another cause."""

from datetime import timedelta

from gateway.demo.fleet import machines, workloads
from gateway.demo.fleet.cluster import Cluster
from gateway.demo.fleet.workloads import Workload
from gateway.demo.objects import GPU, Json, condition
from gateway.demo.scheduling import affinity, mounting, pod_term

_NO_NODE = "0/{nodes} nodes are available: "
# The provider cannot deliver these machines.
_STOCKED_OUT = {"nodeSelector": {"node.kubernetes.io/instance-type": machines.H200.instance_type}}
_UNMATCHED = _NO_NODE + "{nodes} node(s) didn't match Pod's node affinity/selector."
# Each workload, what its spec adds, and what the scheduler says.
_WAITING: list[tuple[Workload, Json, str]] = [
    (workloads.PRETRAINING, _STOCKED_OUT, _UNMATCHED),
    (workloads.PRETRAINING, _STOCKED_OUT, _UNMATCHED),
    (
        Workload("llm", "pretrain-405b", "Job", 16, "64Gi", {GPU: 16}),
        {},
        _NO_NODE + "{nodes} Insufficient nvidia.com/gpu.",
    ),
    (
        Workload("vision", "segmenter", "Job", 4, "16Gi", {GPU: 1}),
        mounting("street-images"),
        _NO_NODE + 'persistentvolumeclaim "street-images" not found.',
    ),
    (
        Workload("speech", "aligner", "Job", 4, "16Gi", {GPU: 1}),
        {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]},
        "Scheduling is blocked due to non-empty scheduling gates",
    ),
    (
        Workload("serving", "drafter", "ReplicaSet", 4, "16Gi", {GPU: 1}),
        affinity(near=[pod_term("kubernetes.io/hostname", {"app": "verifier"})]),
        _NO_NODE + "{nodes} node(s) didn't match pod affinity rules.",
    ),
]


def add_pending(cluster: Cluster) -> None:
    for job, spec, message in _WAITING[: max(0, cluster.pods_wanted)]:
        pod = job.pod(cluster.pod_name(job), message.format(nodes=len(cluster.nodes)), **spec)
        cluster.put(pod, timedelta(minutes=40))


def crash_one_job(cluster: Cluster) -> None:
    """It keeps its cards, and no longer comes and goes with the other jobs."""
    job = next((each for each in cluster.jobs if GPU in each.workload.devices), None)
    if job and (pod := cluster.store.get("pods", job.name, job.workload.namespace)):
        cluster.jobs.remove(job)
        pod["status"]["containerStatuses"][0] |= {
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
            "ready": False,
            "restartCount": 14,
        }
        pod["status"]["conditions"] = [condition("Ready", False, "ContainersNotReady")]
        cluster.store.put(pod)
