"""Names for the types that refer to one another, which Strawberry looks up once all exist."""

from typing import TYPE_CHECKING, Annotated

import strawberry

if TYPE_CHECKING:
    from schema.types.cluster import Cluster
    from schema.types.managed_cluster import ManagedCluster
    from schema.types.node import ClusterNode
    from schema.types.node_group import NodeGroup
    from schema.types.placement import PlacementOption
    from schema.types.pod import ClusterPod
    from schema.types.pool import ResourcePool
    from schema.types.reservation import Reservation

ClusterLink = Annotated["Cluster", strawberry.lazy("schema.types.cluster")]
ManagedClusterLink = Annotated["ManagedCluster", strawberry.lazy("schema.types.managed_cluster")]
NodeLink = Annotated["ClusterNode", strawberry.lazy("schema.types.node")]
NodeGroupLink = Annotated["NodeGroup", strawberry.lazy("schema.types.node_group")]
PlacementOptionLink = Annotated["PlacementOption", strawberry.lazy("schema.types.placement")]
PodLink = Annotated["ClusterPod", strawberry.lazy("schema.types.pod")]
PoolLink = Annotated["ResourcePool", strawberry.lazy("schema.types.pool")]
ReservationLink = Annotated["Reservation", strawberry.lazy("schema.types.reservation")]
