"""Whether the workload in a manifest would start."""

import strawberry

from resolvers.queries import clusters, workload_fit
from resolvers.queries.placement import worked_out
from schema.core.cost import CostWeight
from schema.core.fields import Argument, batch, field, root
from schema.types.amounts import Resources
from schema.types.blocker import StartBlocker
from schema.types.cluster import Cluster
from schema.types.placement import PlacementOption
from schema.types.source import DEGRADED, Source


@strawberry.type(description="The pods of one template.")
class PodSetFit:
    name: str = field("Its role, such as Worker; or the workload's name, if it has one template.")
    replicas: int = field("How many pods it makes at once. 0 while it is suspended.")
    requests: Resources = field("Of one pod, with what its controller and admission add.")
    placement: PlacementOption = field(
        "`minReplicas` holds wherever the workload's other pods go, and `maxReplicas` wherever"
        " those of the earlier sets go. The other fields follow one way of placing those."
    )


@strawberry.type(description="How a workload fares in one cluster.")
class WorkloadFitOption:
    cluster: Cluster = batch(clusters.of_records, "The cluster.")
    fits: bool | None = field(
        "All its pods, together. Null when that depends on the scheduler's choices, or on a rule"
        " that is not checked."
    )
    pod_sets: list[PodSetFit] = field(
        "Each sees the room that those before it took.", CostWeight(list_length=3)
    )
    blockers: list[StartBlocker] = batch(
        worked_out("blockers"), "Why it does not fit, or may not. Empty when it fits."
    )


@strawberry.type(description="Where a workload would start now.")
class WorkloadFitReport:
    workload: str = field("Kind/name")
    fits: bool | None = field(
        "All its pods certainly fit in one cluster now. Null when no cluster certainly fits and one"
        " might, or could not be read."
    )
    options: list[WorkloadFitOption] = field(
        "Clusters that fit come first, then those that might, each by id."
    )
    degraded_sources: list[Source] = field(DEGRADED)


@strawberry.type
class Queries:
    workload_fit: WorkloadFitReport | None = root(
        workload_fit.report,
        "Whether a workload would start now. Advice, not a promise.",
        CostWeight(search=60_000),
        manifest=Argument(
            str,
            "YAML or JSON: one Pod or workload, and beside it any ResourceClaims,"
            " ResourceClaimTemplates and PersistentVolumeClaims that it brings. Other objects are"
            " ignored. It is neither logged nor stored.",
        ),
        namespace=Argument(str | None, "For objects that name none. Without it, `default`."),
        clusters=Argument(list[strawberry.ID] | None, "The clusters to try. Without it, all."),
    )
