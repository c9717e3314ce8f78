"""The pods of JobSet's, LeaderWorkerSet's, Kubeflow's and Volcano's workloads."""

from collections import Counter
from collections.abc import Iterator

from resolvers.kubernetes.manifests.builtin import (
    STATEFUL_SET_LABELS,
    claim_templates,
    job_labels,
    job_template,
)
from resolvers.kubernetes.manifests.field import Field
from resolvers.kubernetes.manifests.templates import GENERATED, PER_POD, Template, container

JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name"
LEADER_WORKER_SET_NAME = "leaderworkerset.sigs.k8s.io/name"
KUBEFLOW_JOB_NAME = "training.kubeflow.org/job-name"
# It waits for the master's address.
_PYTORCH_INIT = container(
    "init-pytorch",
    {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}},
)


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, str]:
    return {f"{prefix}/{key}": value for key, value in labels.items()}


def _exclusive(*holders: Field) -> list[str]:
    keys = (key for each in holders for key in each["metadata"]["annotations"].mapping())
    return ["exclusive topology"] if any(key.endswith("exclusive-topology") for key in keys) else []


def job_set(root: Field, name: str) -> Iterator[Template]:
    spec = root["spec"]
    parts = spec["replicatedJobs"].required().items()
    jobs_in = Counter[str]()
    for each in parts:
        jobs_in[each["groupName"].text() or "default"] += each["replicas"].count(1)
    for each in parts:
        group = each["groupName"].text() or "default"
        part, jobs = each["name"].name(), each["replicas"].count(1)
        job_name = PER_POD if jobs > 1 else f"{name}-{part}-0"
        template = job_template(each["template"]["spec"], part, job_name)
        template.replicas *= jobs
        own = {
            "jobset-name": name,
            "jobset-uid": GENERATED,
            "replicatedjob-name": part,
            "replicatedjob-replicas": str(jobs),
            "global-replicas": str(jobs_in.total()),
            "group-name": group,
            "group-replicas": str(jobs_in[group]),
            "restart-attempt": "0",
            "job-index": PER_POD if jobs > 1 else "0",
            "job-key": PER_POD if jobs > 1 else f"{GENERATED} {part}",
            "job-global-index": PER_POD,
            "job-group-index": PER_POD,
        }
        template.labels = {**template.labels, **_prefixed("jobset.sigs.k8s.io", own)}
        template.unchecked += _exclusive(root, each["template"])
        if spec["volumeClaimPolicies"].items():
            template.unchecked.append("the volumes of its volumeClaimPolicies")
        template.is_later = any(d["status"].text() == "Complete" for d in each["dependsOn"].items())
        yield template


def leader_worker_set(root: Field, name: str) -> Iterator[Template]:
    groups, group = root["spec"]["replicas"].count(1), root["spec"]["leaderWorkerTemplate"]
    size, worker = group["size"].count(1, least=1), group["workerTemplate"].required()
    shared = {
        "name": name,
        "template-revision-hash": GENERATED,
        "group-index": PER_POD if groups > 1 else "0",
        "group-key": PER_POD if groups > 1 else GENERATED,
    }
    unchecked = _exclusive(root)
    if policy := group["subGroupPolicy"]:
        shared |= {"subgroup-index": PER_POD, "subgroup-key": PER_POD}
        unchecked += ["subgroup placement"] if policy["subGroupPlacement"] else []
    for role, source, replicas, index, owner in (
        ("leader", group["leaderTemplate"] or worker, groups, "0", name),
        ("worker", worker, groups * (size - 1), PER_POD, f"{name}-{GENERATED}"),
    ):
        own = shared | {"role": role, "worker-index": index}
        labels = STATEFUL_SET_LABELS | _prefixed("leaderworkerset.sigs.k8s.io", own)
        yield Template(
            role,
            source,
            replicas,
            f"StatefulSet/{owner}",
            labels,
            own_volumes=claim_templates(group),
            unchecked=list(unchecked),
        )


def pytorch_job(root: Field, name: str) -> Iterator[Template]:
    defaults = {"Master": 1, "Worker": 1}
    templates = _kubeflow(root["spec"], "pytorchReplicaSpecs", defaults, "PyTorchJob", name)
    for each in templates:
        own = {"operator-name": "pytorchjob-controller"}
        if each.name == "Master":
            own["job-role"] = "master"
        elif len(templates) > 1:
            each.init_containers.append(_PYTORCH_INIT)
        else:  # The first worker stands in for the master.
            own["job-role"] = PER_POD if each.replicas > 1 else "master"
        each.labels = {**each.labels, **_prefixed("training.kubeflow.org", own)}
        each.port = ("pytorchjob-port", 23456)
        yield each


def mpi_job(root: Field, name: str) -> Iterator[Template]:
    defaults = {"Launcher": 1, "Worker": 0}
    for each in _kubeflow(root["spec"], "mpiReplicaSpecs", defaults, "MPIJob", name):
        own = {"operator-name": "mpi-operator", "job-role": each.name.lower()}
        each.labels = labels = {**each.labels, **_prefixed("training.kubeflow.org", own)}
        if not root["apiVersion"].text().endswith("/v1"):  # Only the training operator sets it.
            del labels["training.kubeflow.org/replica-type"]
        if each.name == "Launcher":
            each.owner, each.default_labels = f"Job/{name}-launcher", job_labels(f"{name}-launcher")
        yield each


def _kubeflow(
    spec: Field, key: str, defaults: dict[str, int], kind: str, name: str
) -> list[Template]:
    # The operator takes a role in any case.
    given = {role.capitalize(): each for role, each in spec[key].required().entries().items()}
    for role in given.keys() - defaults.keys():
        raise given[role].error(f"should be {' or '.join(defaults)}")
    unchecked = ["gang scheduling"] if spec["runPolicy"]["schedulingPolicy"].mapping() else []
    templates = []
    for role, default in defaults.items():
        if each := given.get(role):
            replicas = each["replicas"].count(default)
            index = PER_POD if replicas > 1 else "0"
            own = {"job-name": name, "replica-type": role.lower(), "replica-index": index}
            labels, owner = _prefixed("training.kubeflow.org", own), f"{kind}/{name}"
            templates.append(
                Template(role, each["template"], replicas, owner, labels, unchecked=[*unchecked])
            )
    return templates


def volcano_job(root: Field, name: str) -> Iterator[Template]:
    spec = root["spec"]
    defaults = {"schedulerName": spec["schedulerName"].text() or "volcano"}
    if priority_class := spec["priorityClassName"].text():
        defaults["priorityClassName"] = priority_class
    for index, task in enumerate(spec["tasks"].required().items()):
        part = task["name"].name() if task["name"].text() else f"default{index}"
        own = {
            "job-name": name,
            "task-spec": part,
            "task-index": PER_POD,
            "queue-name": spec["queue"].text() or "default",
        }
        yield Template(
            part,
            task["template"],
            task["replicas"].count(0),
            f"Job/{name}",
            _prefixed("volcano.sh", own),
            default_spec=defaults,
            unchecked=["Volcano's queue and gang scheduling"],
            is_later=bool(task["dependsOn"]),
        )
