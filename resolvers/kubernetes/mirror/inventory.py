"""A cluster's objects and their indexes, kept current one change at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, Protocol, TypeVar

from resolvers.capacity.accounting import compute_capacity
from resolvers.kubernetes.mirror.sharded import Sharded
from resolvers.kubernetes.mirror.snapshot import NodeIdentities
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.reservation import Reservation

log = logging.getLogger("fleetgraph.kubernetes")

Record = TypeVar("Record")


class Store(Protocol[Record]):
    def __iter__(self) -> Iterator[str]: ...
    def get(self, key: str) -> Record | None: ...
    def put(self, key: str, value: Record | None) -> None: ...


class Ordered(Generic[Record]):
    """A small mapping that is frozen in order of key."""

    def __init__(self) -> None:
        self._values: dict[str, Record] = {}
        self._frozen: dict[str, Record] | None = None
        self._in_order = True

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def get(self, key: str) -> Record | None:
        return self._values.get(key)

    def put(self, key: str, value: Record | None) -> None:
        self._frozen = None
        if value is None:
            self._values.pop(key, None)
        else:
            self._in_order &= key in self._values
            self._values[key] = value

    def freeze(self) -> Mapping[str, Record]:
        if not self._in_order:
            self._values = {key: self._values[key] for key in sorted(self._values)}
            self._in_order = True
        if self._frozen is None:
            self._frozen = self._values.copy()
        return self._frozen


class Observed(Generic[Record]):
    """A store that reports each real change, with the old and the new record."""

    def __init__(
        self, store: Store[Record], on_change: Callable[[Record | None, Record | None], None]
    ) -> None:
        self._store, self._on_change = store, on_change
        self.get = store.get

    def __iter__(self) -> Iterator[str]:
        return iter(self._store)

    def put(self, key: str, value: Record | None) -> None:
        old = self._store.get(key)
        if old != value:
            self._store.put(key, value)
            self._on_change(old, value)


class _Groups(Generic[Record]):
    def __init__(self) -> None:
        self.members: dict[str, dict[str, Record]] = {}

    def add(self, group: str, key: str, record: Record) -> None:
        self.members.setdefault(group, {})[key] = record

    def remove(self, group: str, key: str) -> None:
        del self.members[group][key]
        if not self.members[group]:
            del self.members[group]

    def of(self, group: str) -> tuple[Record, ...]:
        members = self.members.get(group, {})
        return tuple([members[key] for key in sorted(members)])


class Inventory:
    """Changes go in through the four `Observed` stores; `settle` then brings nodes up to date."""

    def __init__(self) -> None:
        self.all_pods: Sharded[Pod] = Sharded()
        self.all_reservations: Ordered[Reservation] = Ordered()
        self.all_managed: Ordered[ManagedCluster] = Ordered()
        self.settled_nodes: Ordered[Node] = Ordered()
        self.nodes = Observed(Ordered[Node](), self._node_changed)
        self.pods = Observed(self.all_pods, self._pod_changed)
        self.reservations = Observed(self.all_reservations, self._reservation_changed)
        self.managed = Observed(self.all_managed, lambda _old, _new: None)
        self._pods_by_node: _Groups[Pod] = _Groups()
        self._pods_by_daemon_set: _Groups[Pod] = _Groups()
        self._reservations_by_node: _Groups[Reservation] = _Groups()
        # As `Snapshot.malformed` has them: the nodes that are left out because settling failed.
        self.malformed: dict[str, str] = {}
        self._identities: NodeIdentities | None = None
        self._unsettled: set[str] = set()
        self._known = (False, False)

    def settle(self, limit: int, *, pods_known: bool, reservations_known: bool) -> bool:
        """Settles up to `limit` changed nodes. True when none is left."""
        if self._known != (pods_known, reservations_known):
            self._known = (pods_known, reservations_known)
            self._unsettled.update(self.nodes)
        for _ in range(min(limit, len(self._unsettled))):
            name = self._unsettled.pop()
            node, was_there = self._settled(name), self.settled_nodes.get(name) is not None
            if node or was_there:
                self.settled_nodes.put(name, node)
            if was_there != (node is not None):
                self._identities = None
        return not self._unsettled

    def _settled(self, name: str) -> Node | None:
        failed_before = self.malformed.pop(f"Node {name}", None)
        if (node := self.nodes.get(name)) is None:
            return None
        pods_known, reservations_known = self._known
        pods = self._pods_by_node.of(name) if pods_known else None
        held = self._reservations_by_node.of(name) if reservations_known else None
        try:
            return compute_capacity(node, pods, held)
        except Exception:  # A bug of ours costs one node, and not the cluster.
            if not failed_before:
                log.exception("left out node %r of %s", name, node.cluster_id)
            self.malformed[f"Node {name}"] = "an internal error; see the gateway's log"
            return None

    @property
    def identities(self) -> NodeIdentities:
        if self._identities is None:
            self._identities = NodeIdentities(self.settled_nodes.freeze().values())
        return self._identities

    @property
    def daemon_pods(self) -> tuple[Pod, ...]:
        """The pod of each DaemonSet that we heard of last, which has its newest requests."""
        groups = self._pods_by_daemon_set.members.values()
        return tuple(next(reversed(pods.values())) for pods in groups)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._unsettled.update(node.name for node in (old, new) if node)
        if (
            not old
            or not new
            or (old.provider_id, old.addresses) != (new.provider_id, new.addresses)
        ):
            self._identities = None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.node_name:
            self._pods_by_node.remove(old.node_name, old.id)
            self._unsettled.add(old.node_name)
        if new and new.node_name:
            self._pods_by_node.add(new.node_name, new.id, new)
            self._unsettled.add(new.node_name)
        if old and old.is_daemon:
            self._pods_by_daemon_set.remove(f"{old.namespace}/{old.owner}", old.id)
        if new and new.is_daemon:
            self._pods_by_daemon_set.add(f"{new.namespace}/{new.owner}", new.id, new)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and old.node_name:
            self._reservations_by_node.remove(old.node_name, old.name)
            self._unsettled.add(old.node_name)
        if new and new.node_name:
            self._reservations_by_node.add(new.node_name, new.name, new)
            self._unsettled.add(new.node_name)
