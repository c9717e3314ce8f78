"""What a scheduling rule declares. As in kube-scheduler, it prepares once, then tries nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol, TypeVar

from resolvers.model.node import Node
from resolvers.placement.request import PodSet

Record = TypeVar("Record")


class RejectionReason(Enum):
    NOT_READY = "NOT_READY"
    CORDONED = "CORDONED"
    TAINT = "TAINT"
    INSUFFICIENT = "INSUFFICIENT"
    RESERVED = "RESERVED"
    TOPOLOGY = "TOPOLOGY"

    # Enum's own hashes the name in Python code, and these are keys for every node of a fleet.
    __hash__ = object.__hash__


# The reason, its subject, and how much is missing.
Obstacle = tuple[RejectionReason, str | None, float | None]

# How many replicas a node takes; or, if none, every reason why.
Room = int | Sequence[Obstacle]
UNLIMITED = 2**63


class ClusterObjects(Protocol):
    def records(self, record_type: type[Record]) -> Mapping[str, Record] | None:
        """Of any mirrored kind, by key. None while they are unknown."""


class Check:
    """A rule, prepared for one set of pods in one cluster."""

    def candidates(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """The nodes that are in question at all. The others appear in no rejection."""
        return nodes

    def room(self, node: Node) -> Room:
        return UNLIMITED


class DomainCheck(Check, ABC):
    """Also limits replicas across the values of one node label. Other nodes are not limited."""

    key: str
    # Given to the nodes that its limit leaves with nothing.
    obstacle: Obstacle

    @abstractmethod
    def limit(self, rooms: Mapping[str, int]) -> Mapping[str, int]:
        """From the room on each domain's nodes, how many replicas each may take."""

    @abstractmethod
    def nodes_needed(self, rooms: Mapping[str, int], node: Node, each: int) -> int | None:
        """How many new such nodes, with room for `each`, let all replicas in. None if no number."""


@dataclass(frozen=True)
class Rule:
    # Gives None when it does not apply to these pods.
    prepare: Callable[[PodSet, ClusterObjects], Check | None]
    # The paths in a pod's spec that it handles.
    fields: tuple[str, ...] = ()
    # Whether it also decides on which nodes a DaemonSet makes a pod.
    selects_daemon_nodes: bool = False
