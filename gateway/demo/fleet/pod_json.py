"""The bulk of a running pod's JSON: what a gateway must read past, several kilobytes a pod."""

import hashlib

from gateway.demo.objects import Json, condition, timestamp

_TOKEN_VOLUME = "kube-api-access-7xk2p"
_TOKEN_MOUNT = {
    "name": _TOKEN_VOLUME,
    "readOnly": True,
    "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
}
_CONDITIONS = (
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
)
_SPEC_DEFAULTS = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "serviceAccountName": "default",
    "securityContext": {},
    "schedulerName": "default-scheduler",
    "enableServiceLinks": True,
}


def as_running(pod: Json) -> Json:
    """With the defaults, status and managed fields that a real cluster would have added."""
    containers = [_container(each) for each in pod["spec"]["containers"]]
    spec = _SPEC_DEFAULTS | pod["spec"] | {"containers": containers, "volumes": [_token_volume()]}
    status = pod["status"] | _status(containers)
    managers = [
        _manager("kube-controller-manager", {"metadata": pod["metadata"], "spec": spec}),
        _manager("kubelet", {"status": status}) | {"subresource": "status"},
    ]
    metadata = pod["metadata"] | {"managedFields": managers}
    return pod | {"metadata": metadata, "spec": spec, "status": status}


def _container(container: Json) -> Json:
    own_name = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}
    return container | {
        "args": ["--config=/etc/app/config.yaml", "--metrics-address=:9090"],
        "ports": [{"name": "metrics", "containerPort": 9090, "protocol": "TCP"}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "POD_NAME", "valueFrom": own_name},
        ],
        "volumeMounts": [_TOKEN_MOUNT],
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }


def _token_volume() -> Json:
    authority = {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    field = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": authority},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": field}]}},
    ]
    return {"name": _TOKEN_VOLUME, "projected": {"sources": sources, "defaultMode": 420}}


def _status(containers: list[Json]) -> Json:
    return {
        "conditions": [condition(kind, True, "") for kind in _CONDITIONS],
        "podIP": "10.244.0.10",
        "podIPs": [{"ip": "10.244.0.10"}],
        "startTime": timestamp(),
        "containerStatuses": [_container_status(each) for each in containers],
        "qosClass": "Burstable",
    }


def _container_status(container: Json) -> Json:
    digest = hashlib.sha256(container["image"].encode()).hexdigest()
    return {
        "name": container["name"],
        "state": {"running": {"startedAt": timestamp()}},
        "lastState": {},
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{digest}",
        "containerID": f"containerd://{digest[::-1]}",
        "started": True,
        "volumeMounts": [_TOKEN_MOUNT],
    }


def _manager(name: str, owned: Json) -> Json:
    return {
        "manager": name,
        "operation": "Update",
        "apiVersion": "v1",
        "time": timestamp(),
        "fieldsType": "FieldsV1",
        "fieldsV1": _field_set(owned),
    }


def _field_set(value: object) -> Json:
    if isinstance(value, dict):
        return {f"f:{key}": _field_set(inner) for key, inner in value.items()}
    items = value if isinstance(value, list) else []
    return {
        f'k:{{"{key}":"{item[key]}"}}': {".": {}} | _field_set(item)
        for item in items
        for key in ("name", "type")
        if isinstance(item, dict) and key in item
    }
