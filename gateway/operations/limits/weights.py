"""What the cost of an operation assumes of the fleet, in values returned.

Keys are a field, as "Type.field", or else the type that it returns. An estimate need not be exact:
the executor also counts the values that it really makes, against the same limit.
"""

# Lengths of lists that are not paged. They are typical rather than largest, since a caller has no
# `first` with which to shorten them.
TYPICAL_LENGTH = 5
LENGTHS = {
    "AvailableNode": 200,
    "CapacityGroup": 100,
    "Cluster.nodeGroups": 100,
    "Cluster.pools": 40,
    "ClusterNode.pods": 30,
    "GpuCard": 8,
    "KubeBlocksNode": 100,
    "Label": 15,
    "NodeChanges.changed": 500,
    "NodeGroupInstance": 10,
    "PoolChanges.changed": 100,
    "PoolMember": 25,
    "Reservation": 2,
    "ReservationChanges.changed": 500,
    "ResourcePool": 1,
    "Taint": 2,
    "UsageGroup": 100,
    "__InputValue": 1,
    "__Schema.types": 200,
    "__Type": 1,
}

# These go through a whole fleet however little they return: once each time that they stand in the
# document, whatever the number of parents. So does every page.
PAGE_SEARCH = 5_000
SEARCHES = {
    "CapacityReport": 15_000,
    "ClusterPodConnection": 40_000,
    "FindingConnection": 15_000,
    "NodeGroup.capacity": 5_000,
    "PlacementReport": 15_000,
    "ReservationSummary": 5_000,
    "ResourcePool.capacity": 5_000,
    "ScaleUpOption": 25_000,
    "UsageReport": 40_000,
}
# For each parent of a page.
PAGE_OVERHEAD = 20
