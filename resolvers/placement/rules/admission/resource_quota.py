"""A namespace's ResourceQuotas admit only so many more pods."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from resolvers.model.admission import ResourceQuota
from resolvers.model.pod import Pod
from resolvers.model.pod_resources import Exact
from resolvers.placement.blocker import Blocker, BlockerKind, counted, listed
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet, demand_like
from resolvers.placement.rules.admission.claim_quota import claim_usage
from resolvers.placement.rules.admission.quota_usage import (
    first_without,
    in_scope,
    required,
    usages,
)
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_created,
    shown,
)
from resolvers.placement.rules.rule import UNLIMITED, Check, Rule


class _Quotas(Verdict):
    def __init__(self, pods: PodSet, cluster: ClusterState, quotas: list[ResourceQuota]) -> None:
        super().__init__()
        self._demand, self._replicas = pods.demand, pods.replicas
        self._usages = usages(pods.demand, cluster)
        self._claim_usage = claim_usage(pods, cluster, quotas)
        self._covering: list[ResourceQuota] = []
        for quota in quotas:
            scopes = [(each.key, in_scope(each, pods.demand, cluster)) for each in quota.scopes]
            if any(holds is False for _, holds in scopes):
                continue
            if unknown := [name for name, holds in scopes if holds is None]:
                self._doubt(quota, f"whose scope {listed(unknown)} may cover it")
            else:
                self._covering.append(quota)
                self._check_figures(quota)
                self._check_room(quota)

    def _doubt(self, quota: ResourceQuota, why: str) -> None:
        self.unchecked.append(f"ResourceQuota {quota.name}, {why}")

    def _check_figures(self, quota: ResourceQuota) -> None:
        pod = self._demand.resources
        for name in required(quota):
            if pod is None and name not in self._usages[0]:
                self._doubt(quota, f"which needs {name} of every container")
            elif pod and (container := first_without(pod, name)):
                message = f"ResourceQuota {quota.name} needs {name} of every container"
                self.refuse(quota.name, f"{message}, and {container} has none. Give it.")
        if self._claim_usage & quota.hard.keys():
            self._doubt(quota, "which limits device claims")

    def _check_room(self, quota: ResourceQuota) -> None:
        ways = [_scarcest(quota, usage) for usage in self._usages]
        if any(n in quota.hard and n not in quota.used for each in self._usages for n in each):
            self._doubt(quota, "whose use has not been counted")
        # What does not name a vendor's GPUs holds for all; what does, for some nodes only.
        shared = {n: v for n, v in self._usages[0].items() if all(n in u for u in self._usages)}
        most, name = _scarcest(quota, shared)
        if min(ways)[0] < most:
            self._doubt(quota, "unless gpuResource is given")
        self.most = min(self.most, most)
        if most < self._replicas:
            hard, used = quota.hard[name], quota.used.get(name, 0)
            message = (
                f"ResourceQuota {quota.name} admits {counted(most, 'more pod')}: it has"
                f" {shown(name, max(0, hard - used))} of {shown(name, hard)} {name} left, and each"
                f" takes {shown(name, shared[name])}. Raise it, or stop pods in {quota.namespace}."
            )
            self.blockers.append(Blocker(BlockerKind.ADMISSION, quota.name, message))

    def reserve(self, cluster: ClusterState, pods: Sequence[Pod]) -> ClusterState:
        quotas = dict(cluster.records(ResourceQuota) or {})
        usage = {name: n for each in self._usages for name, n in each.items()}
        for quota in self._covering:
            quotas[f"{quota.namespace}/{quota.name}"] = _charged(quota, usage, len(pods))
        return cluster.with_records(ResourceQuota, quotas)


def _charged(quota: ResourceQuota, usage: Exact, pods: int) -> ResourceQuota:
    used = {name: max(0, n + pods * usage.get(name, 0)) for name, n in quota.used.items()}
    return replace(quota, used=used)


def _release(cluster: ClusterState, pods: Sequence[Pod]) -> ClusterState:
    if not (quotas := dict(cluster.records(ResourceQuota) or {})):
        return cluster
    by_namespace = defaultdict(list)
    for key, quota in quotas.items():
        by_namespace[quota.namespace].append(key)
    for pod in pods:
        for key in by_namespace[pod.namespace]:
            quota, demand = quotas[key], demand_like(pod)
            if all(in_scope(each, demand, cluster) is not False for each in quota.scopes):
                quotas[key] = _charged(quota, usages(demand, cluster)[0], -1)
    return cluster.with_records(ResourceQuota, quotas)


def _scarcest(quota: ResourceQuota, usage: Exact) -> tuple[int, str]:
    rooms = (
        (max(0, hard - quota.used.get(name, 0)) // usage[name], name)
        for name, hard in quota.hard.items()
        if usage.get(name)
    )
    return min(rooms, default=(UNLIMITED, ""))


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if not is_created(pods):
        return None
    namespace = pods.demand.namespace
    if (quotas := cluster.records(ResourceQuota)) is None:
        return Verdict(f"the ResourceQuotas of {namespace}, which could not be read")
    own = [each for each in quotas.values() if each.namespace == namespace]
    return _Quotas(pods, cluster, sorted(own, key=attrgetter("name"))) if own else None


RESOURCE_QUOTA = Rule(_prepare, release=_release)
