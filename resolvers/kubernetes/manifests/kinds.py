"""The kinds of workload. To add one, write the function that lists its templates, and a row."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from resolvers.kubernetes.manifests import builtin, operators, ray
from resolvers.kubernetes.manifests.field import Field
from resolvers.kubernetes.manifests.templates import Template
from resolvers.model.pod import Pod


class WorkloadKind(NamedTuple):
    group: str
    name: str
    # From the object and its name.
    templates: Callable[[Field, str], Iterable[Template]]
    # Whether a pod in its namespace belongs to the workload of this name.
    owns: Callable[[str, Pod], bool]
    # The path in its spec of the field that keeps it from making pods.
    suspend: tuple[str, ...] = ()


def _owner(kind: str, suffix: str = "") -> Callable[[str, Pod], bool]:
    rest = re.compile(suffix)

    def owns(name: str, pod: Pod) -> bool:
        owner, start = pod.owner or "", f"{kind}/{name}"
        return owner.startswith(start) and rest.fullmatch(owner, len(start)) is not None

    return owns


def _label(key: str) -> Callable[[str, Pod], bool]:
    return lambda name, pod: pod.labels.get(key) == name


_SUSPEND, _RUN_POLICY = ("suspend",), ("runPolicy", "suspend")
_KUBEFLOW_JOB = _label(operators.KUBEFLOW_JOB_NAME)
_GENERATED_CLUSTER = _owner("RayCluster", r"(-raycluster)?-\w{5}")

WORKLOAD_KINDS = [
    WorkloadKind("", "Pod", builtin.pod, lambda name, pod: pod.name == name),
    WorkloadKind("apps", "Deployment", builtin.deployment, _owner("ReplicaSet", r"-\w+")),
    WorkloadKind("apps", "ReplicaSet", builtin.replica_set, _owner("ReplicaSet")),
    WorkloadKind("apps", "StatefulSet", builtin.stateful_set, _owner("StatefulSet")),
    WorkloadKind("batch", "Job", builtin.job, _owner("Job"), _SUSPEND),
    WorkloadKind("batch", "CronJob", builtin.cron_job, _owner("Job", r"-\d+"), _SUSPEND),
    WorkloadKind(
        "jobset.x-k8s.io", "JobSet", operators.job_set, _label(operators.JOB_SET_NAME), _SUSPEND
    ),
    WorkloadKind(
        "leaderworkerset.x-k8s.io",
        "LeaderWorkerSet",
        operators.leader_worker_set,
        _label(operators.LEADER_WORKER_SET_NAME),
    ),
    WorkloadKind("kubeflow.org", "PyTorchJob", operators.pytorch_job, _KUBEFLOW_JOB, _RUN_POLICY),
    WorkloadKind("kubeflow.org", "MPIJob", operators.mpi_job, _KUBEFLOW_JOB, _RUN_POLICY),
    WorkloadKind("ray.io", "RayCluster", ray.cluster, _owner("RayCluster"), _SUSPEND),
    WorkloadKind("ray.io", "RayJob", ray.job, _GENERATED_CLUSTER, _SUSPEND),
    WorkloadKind("ray.io", "RayService", ray.service, _GENERATED_CLUSTER),
    WorkloadKind("batch.volcano.sh", "Job", operators.volcano_job, _owner("Job")),
]
