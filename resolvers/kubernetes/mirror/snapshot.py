"""One cluster's Kubernetes objects at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from resolvers.capacity.totals import add_capacities
from resolvers.kubernetes.mirror.sharded import Frozen
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.reservation import Reservation
from resolvers.model.resources import Capacity
from resolvers.model.source import Source, SourceKind


class NodeIdentities:
    """Which nodes exist and how other systems know them. It outlives pod and status changes."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.provider_ids: dict[str, str | None] = {}
        self.names_by_provider_id: dict[str, str] = {}
        by_address = defaultdict(list)
        for node in nodes:
            self.provider_ids[node.name] = node.provider_id
            if node.provider_id:
                self.names_by_provider_id[node.provider_id] = node.name
            for address in node.addresses:
                by_address[address].append(node.name)
        self.names_by_address: Mapping[str, list[str]] = dict(by_address)


class Snapshot(Struct, frozen=True, kw_only=True, dict=True, eq=False):
    """A collection is None while it is unknown. One that has not changed keeps its identity."""

    # Koordinator and Clusternet are left out where their CRDs are absent.
    sources: Mapping[SourceKind, Source]
    # By name, in order of name.
    nodes: Mapping[str, Node] | None = None
    identities: NodeIdentities = NodeIdentities(())
    # By id.
    pods: Frozen[Pod] | None = None
    # One pod of each DaemonSet.
    daemon_pods: tuple[Pod, ...] = ()
    # By name, in order of name.
    reservations: Mapping[str, Reservation] | None = None
    # By namespace and name, since a clusterId can be claimed twice.
    managed_objects: Mapping[str, ManagedCluster] | None = None
    # By subject, why each record that was left out could not be read.
    malformed: Mapping[str, str] = {}

    def source_of(self, kind: SourceKind) -> Source:
        """That a CRD is absent is only as certain as the rest of the cluster."""
        return self.sources.get(kind) or self.sources[SourceKind.KUBERNETES]

    @cached_property
    def node_list(self) -> list[Node]:
        return list((self.nodes or {}).values())

    @cached_property
    def capacity(self) -> Capacity:
        return add_capacities([node.capacity for node in self.node_list])

    @cached_property
    def reservations_by_uid(self) -> dict[str, Reservation]:
        return {each.uid: each for each in (self.reservations or {}).values()}

    @cached_property
    def managed_clusters(self) -> dict[str, ManagedCluster] | None:
        """By clusterId. Of two that claim the same one, the one that reported last."""
        if self.managed_objects is None:
            return None
        oldest_first = sorted(
            self.managed_objects.values(),
            key=lambda each: (each.last_observed_at is not None, each.last_observed_at, each.name),
        )
        latest = {each.child_id: each for each in oldest_first}
        return {each.child_id: each for each in sorted(latest.values(), key=attrgetter("id"))}
