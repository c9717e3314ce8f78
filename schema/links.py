"""Names for the types that refer to one another, which Strawberry looks up once all exist."""

from typing import TYPE_CHECKING, Annotated

import strawberry

if TYPE_CHECKING:
    from schema.cluster import Cluster
    from schema.managed_cluster import ManagedCluster
    from schema.node import ClusterNode
    from schema.node_group import NodeGroup
    from schema.pod import ClusterPod
    from schema.pool import ResourcePool
    from schema.reservation import Reservation

ClusterLink = Annotated["Cluster", strawberry.lazy("schema.cluster")]
ManagedClusterLink = Annotated["ManagedCluster", strawberry.lazy("schema.managed_cluster")]
NodeLink = Annotated["ClusterNode", strawberry.lazy("schema.node")]
NodeGroupLink = Annotated["NodeGroup", strawberry.lazy("schema.node_group")]
PodLink = Annotated["ClusterPod", strawberry.lazy("schema.pod")]
PoolLink = Annotated["ResourcePool", strawberry.lazy("schema.pool")]
ReservationLink = Annotated["Reservation", strawberry.lazy("schema.reservation")]
