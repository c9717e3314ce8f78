"""The pods of KubeRay's workloads."""

from collections.abc import Iterator

from resolvers.kubernetes.manifests.builtin import job_labels
from resolvers.kubernetes.manifests.field import Field
from resolvers.kubernetes.manifests.templates import (
    GENERATED,
    PER_POD,
    Template,
    checked_resources,
    container,
)

_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_WAIT_FOR_HEAD = {"limits": {"cpu": "200m", "memory": "256Mi"}}
_MULTI_HOST_LABELS = (
    "ray.io/worker-group-replica-name",
    "ray.io/worker-group-replica-index",
    "ray.io/replica-host-index",
)
_SUBMITTER = container(
    "ray-job-submitter",
    {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
)


def cluster(root: Field, name: str) -> list[Template]:
    return list(_cluster(root["spec"], name))


def service(root: Field, name: str) -> list[Template]:
    return list(_cluster(root["spec"]["rayClusterConfig"].required(), f"{name}-{GENERATED}"))


def job(root: Field, name: str) -> list[Template]:
    spec, templates = root["spec"], list[Template]()
    # With a selector, it runs on a cluster that is already there.
    if not spec["clusterSelector"].mapping():
        templates += _cluster(spec["rayClusterSpec"].required(), f"{name}-{GENERATED}")
    mode = spec["submissionMode"].text() or "K8sJobMode"
    if mode == "K8sJobMode":
        default = Field({"spec": {"containers": [_SUBMITTER]}}, root.document)
        source = spec["submitterPodTemplate"] or default
        templates.append(Template("submitter", source, 1, f"Job/{name}", job_labels(name)))
    elif mode == "SidecarMode" and templates:
        templates[0].containers.append(_SUBMITTER)
    elif mode not in ("HTTPMode", "InteractiveMode"):
        raise spec["submissionMode"].error("is not a mode that suits this RayJob")
    return templates


def _cluster(spec: Field, name: str) -> Iterator[Template]:
    head = _group(spec["headGroupSpec"].required(), "head", "headgroup", 1, name)
    head.name = "head"
    if spec["enableInTreeAutoscaling"].flag():
        resources = checked_resources(spec["autoscalerOptions"]["resources"])
        head.containers.append(
            container("autoscaler", _AUTOSCALER if resources is None else resources)
        )
    if spec["gcsFaultToleranceOptions"]["storage"]:
        head.unchecked.append("the volume of its gcsFaultToleranceOptions")
    if spec["historyServerOptions"]:
        head.unchecked.append("the collectors of its historyServerOptions")
    yield head
    for group in spec["workerGroupSpecs"].items():
        wanted = max(group["replicas"].count(0), group["minReplicas"].count(0))
        replicas = min(wanted, group["maxReplicas"].count(wanted)) * group["numOfHosts"].count(1)
        replicas = 0 if group["suspend"].flag() else replicas
        workers = _group(group, "worker", group["groupName"].name(), replicas, name)
        if group["numOfHosts"].count(1) > 1:
            workers.labels = {**workers.labels, **dict.fromkeys(_MULTI_HOST_LABELS, PER_POD)}
        workers.init_containers.append(container("wait-gcs-ready", _WAIT_FOR_HEAD))
        yield workers


def _group(group: Field, role: str, name: str, replicas: int, cluster: str) -> Template:
    fixed = {"ray.io/cluster": cluster, "ray.io/node-type": role, "ray.io/group": name}
    return Template(
        name,
        group["template"],
        replicas,
        f"RayCluster/{cluster}",
        group["labels"].labels() | fixed,
        default_labels={
            "ray.io/is-ray-node": "yes",
            "ray.io/identifier": f"{cluster}-{role}",
            "app.kubernetes.io/name": "kuberay",
            "app.kubernetes.io/created-by": "kuberay-operator",
        },
        port=("metrics", 8080),
    )
