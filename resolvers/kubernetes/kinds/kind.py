"""The four kinds of object that a mirror follows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Generic

import msgspec

from resolvers.kubernetes.kinds.managed_cluster import WireManagedCluster, read_managed_cluster
from resolvers.kubernetes.kinds.node import WireNode, read_node
from resolvers.kubernetes.kinds.pod import WirePod, read_pod
from resolvers.kubernetes.kinds.reservation import WireReservation, read_reservation
from resolvers.kubernetes.kinds.wire import Metadata
from resolvers.kubernetes.mirror.inventory import Record
from resolvers.model.ids import make_id
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.reservation import Reservation


@dataclass(frozen=True, eq=False)
class Kind(Generic[Record]):
    name: str
    api_path: str
    plural: str
    record_type: type[Record]
    decoder: "msgspec.json.Decoder[Any]"
    # From the cluster's id and an object's metadata.
    key: Callable[[str, Metadata], str]
    # The same key, from a record.
    key_of: Callable[[Record], str]
    # From the cluster's id, the key and the decoded object. None leaves it out, quietly.
    read: Callable[[str, str, Any], Record | None]
    params: Mapping[str, str] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return f"{self.api_path}/{self.plural}"

    @property
    def is_custom(self) -> bool:
        return self.api_path != "/api/v1"


NODES = Kind(
    "Node",
    "/api/v1",
    "nodes",
    Node,
    msgspec.json.Decoder(WireNode),
    lambda _cluster, meta: meta.name,
    attrgetter("name"),
    read_node,
)
PODS = Kind(
    "Pod",
    "/api/v1",
    "pods",
    Pod,
    msgspec.json.Decoder(WirePod),
    lambda cluster, meta: make_id("pod", cluster, f"{meta.namespace or 'default'}/{meta.name}"),
    attrgetter("id"),
    read_pod,
    {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"},
)
RESERVATIONS = Kind(
    "Reservation",
    "/apis/scheduling.koordinator.sh/v1alpha1",
    "reservations",
    Reservation,
    msgspec.json.Decoder(WireReservation),
    lambda _cluster, meta: meta.name,
    attrgetter("name"),
    read_reservation,
)
MANAGED_CLUSTERS = Kind(
    "ManagedCluster",
    "/apis/clusters.clusternet.io/v1beta1",
    "managedclusters",
    ManagedCluster,
    msgspec.json.Decoder(WireManagedCluster),
    lambda _cluster, meta: f"{meta.namespace}/{meta.name}",
    lambda record: f"{record.namespace}/{record.name}",
    read_managed_cluster,
)
