"""Findings about DRA devices that belong to no one node."""

from collections.abc import Iterable

from resolvers.kubernetes.kinds.resource_slice import UNATTACHED_GPU_SLICES
from resolvers.model.finding import Finding, FindingKind
from resolvers.model.source import SourceKind
from resolvers.queries.finding_search import FindingSearch
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context


async def _findings(context: Context, cluster: Cluster) -> Iterable[Finding]:
    return [
        Finding.of(
            FindingKind.GPUS_NOT_COUNTED,
            cluster.id,
            key,
            f"GPUs in the pool {each.pool} of {each.driver} are not counted: its ResourceSlices"
            " do not tie them to one node by name. The cluster's GPU figures leave them out.",
        )
        for key, each in (context.records(cluster, UNATTACHED_GPU_SLICES) or {}).items()
    ]


FINDINGS = FindingSearch([FindingKind.GPUS_NOT_COUNTED], [SourceKind.DRA], _findings)
