"""A pod's top controller, told from its own controller and the labels that operators add."""

import re
from datetime import timedelta

from resolvers.model.pod import Pod

# By the kind of a pod's controller: the label that names the one above it, and that one's kind.
_NAMED_BY_LABEL = {
    "Job": [("jobset.sigs.k8s.io/jobset-name", "JobSet")],
    "StatefulSet": [("leaderworkerset.sigs.k8s.io/name", "LeaderWorkerSet")],
}
# A ReplicaSet is named after its controller and the hash in this label.
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
# A CronJob's Job is named after it and the minute, in Unix time, for which it was scheduled.
_CRON_JOB = re.compile(r"(.+)-([0-9]{8})")
_LONGEST_JOB = timedelta(days=365).total_seconds()


def workload_of(pod: Pod) -> str | None:
    """As Kind/name."""
    kind, _, name = (pod.owner or "").partition("/")
    labels = pod.labels
    for label, top in _NAMED_BY_LABEL.get(kind, ()):
        if labels.get(label):
            return f"{top}/{labels[label]}"
    if kind == "ReplicaSet":
        for label, top in _HASH_LABELS.items():
            if label in labels and name.endswith(suffix := f"-{labels[label]}"):
                return f"{top}/{name.removesuffix(suffix)}"
    if kind == "Job":
        if labels.get("training.kubeflow.org/operator-name") == "mpi-operator":
            return f"MPIJob/{name.removesuffix('-launcher')}"
        found = _CRON_JOB.fullmatch(name)
        if found and -60 <= pod.created_at.timestamp() - 60 * int(found[2]) <= _LONGEST_JOB:
            return f"CronJob/{found[1]}"
    return pod.owner
