"""The names under which a quota counts the device claims that are made for new pods."""

from collections.abc import Iterable

from resolvers.model.admission import ResourceQuota
from resolvers.model.devices import ClaimTemplate, DeviceClass
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.dra.extended import IMPLICIT, served_on, serving_classes
from resolvers.placement.request import PodSet

_CLAIMS, _DEVICES = "count/resourceclaims.resource.k8s.io", ".deviceclass.resource.k8s.io/devices"


def claim_usage(pods: PodSet, cluster: ClusterState, quotas: Iterable[ResourceQuota]) -> set[str]:
    """Since Kubernetes 1.35, a class's devices count under its extended resource too."""
    names = {name for quota in quotas for name in quota.hard}
    templates, classes = cluster.records(ClaimTemplate) or {}, cluster.records(DeviceClass) or {}
    used: set[str] = set()
    for claim in (each for each in pods.demand.claims if each.template_name):
        template = templates.get(f"{pods.demand.namespace}/{claim.template_name}")
        if template is None or template.problem:
            used |= {_CLAIMS, *(name for name in names if name.endswith(_DEVICES))}
            continue
        for name in {r.device_class for _, choices in template.spec.requests for r in choices}:
            used |= _of_class(name)
            if name in classes and (resource := classes[name].extended_resource):
                used.add(f"requests.{resource}")
    for resource, serving in serving_classes(pods, cluster).items():
        limited = names.intersection(set[str]().union(*map(_of_class, serving)))
        if limited and any(served_on(node, [resource]) for node in cluster.nodes.values()):
            used |= limited
    return used


def _of_class(name: str) -> set[str]:
    return {_CLAIMS, name + _DEVICES, f"requests.{IMPLICIT}{name}"}
