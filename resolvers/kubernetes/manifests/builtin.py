"""The pods of Kubernetes' own workloads."""

from collections.abc import Iterator

from resolvers.kubernetes.manifests.field import Field
from resolvers.kubernetes.manifests.templates import GENERATED, PER_POD, Template


def pod(root: Field, name: str) -> Iterator[Template]:
    yield Template(name, root, 1, None)


def replica_set(root: Field, name: str) -> Iterator[Template]:
    yield _replicated(root["spec"], name, f"ReplicaSet/{name}", {})


def deployment(root: Field, name: str) -> Iterator[Template]:
    labels = {"pod-template-hash": GENERATED}
    template = _replicated(root["spec"], name, f"ReplicaSet/{name}-{GENERATED}", labels)
    if root["spec"]["paused"].flag():
        template.unchecked.append("that it is paused")
    yield template


def stateful_set(root: Field, name: str) -> Iterator[Template]:
    template = _replicated(root["spec"], name, f"StatefulSet/{name}", STATEFUL_SET_LABELS)
    template.own_volumes = claim_templates(root["spec"])
    yield template


STATEFUL_SET_LABELS = {
    "controller-revision-hash": GENERATED,
    "statefulset.kubernetes.io/pod-name": PER_POD,
    "apps.kubernetes.io/pod-index": PER_POD,
}


def claim_templates(spec: Field) -> list[str]:
    return [each["metadata"]["name"].name() for each in spec["volumeClaimTemplates"].items()]


def _replicated(spec: Field, name: str, owner: str, labels: dict[str, str]) -> Template:
    return Template(name, spec["template"], spec["replicas"].count(1), owner, labels)


def job(root: Field, name: str) -> Iterator[Template]:
    yield job_template(root["spec"], name, name)


def cron_job(root: Field, name: str) -> Iterator[Template]:
    yield job_template(root["spec"]["jobTemplate"]["spec"], name, f"{name}-{GENERATED}")


def job_template(spec: Field, name: str, job_name: str) -> Template:
    """`job_name` is PER_POD where these are the pods of several Jobs."""
    parallelism = spec["parallelism"].count(1)
    replicas = min(parallelism, spec["completions"].count(parallelism))
    labels = {} if spec["manualSelector"].flag() else job_labels(job_name)
    if spec["completionMode"].text() == "Indexed":
        labels["batch.kubernetes.io/job-completion-index"] = PER_POD
    return Template(name, spec["template"], replicas, f"Job/{job_name}", labels)


def job_labels(job_name: str) -> dict[str, str]:
    uid = PER_POD if job_name == PER_POD else f"{GENERATED} {job_name}"
    labels = {"job-name": job_name, "controller-uid": uid}
    return labels | {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
