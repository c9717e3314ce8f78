"""Divides a cluster's HAMi nodes into pools."""

from collections.abc import Iterator

from gateway.demo.fleet.cluster import Cluster
from gateway.demo.fleet.plan import PROD, Quotas
from gateway.demo.pools.simulator import PoolSimulator

_NAMES = ("large-models", "fine-tuning", "notebooks", "rendering", "speech", "evaluation")
_RETIRED_NODE = "v100-retired"


def add_pools(backend: PoolSimulator, cluster: Cluster, quotas: Quotas) -> None:
    pools = list(_memberships(cluster, quotas))
    if len(pools) > 1 and cluster.plan is PROD:
        pools[1] += pools[0][-1:]
    elif len(pools) > 1:
        pools[-1].append(_RETIRED_NODE)
    names = _NAMES if cluster.plan is PROD else _NAMES[::-1]
    for index, members in enumerate(pools):
        repeat, position = divmod(index, len(names))
        backend.add_pool(f"{names[position]}-{repeat + 1}" if repeat else names[position], members)


def _memberships(cluster: Cluster, quotas: Quotas) -> Iterator[list[str]]:
    for series, nodes in cluster.series.items():
        count = quotas.pools.get(series, 0)
        # The last one stays outside, for whoever wants to try adding a node.
        pooled = nodes[:-1] if len(nodes) > count else nodes
        for index in range(count):
            yield [node.name for node in pooled[index::count]]
