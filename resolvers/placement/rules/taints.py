"""Taints, and the two states of a node that Kubernetes repeats as taints."""

from resolvers.model.metadata import Taint, blocking_taints
from resolvers.model.node import Node
from resolvers.model.taints import CORDON, UNREADY_TAINTS
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    ClusterObjects,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)

_NOT_READY: Obstacle = (RejectionReason.NOT_READY, None, None)
_CORDONED: Obstacle = (RejectionReason.CORDONED, None, None)


class _Taints(Check):
    """Unlike the scheduler, it never uses a NotReady node, even if the pod tolerates the taint."""

    def __init__(self, pods: PodSet, _: ClusterObjects) -> None:
        self._tolerations = pods.demand.tolerations
        self._tolerates_cordon = not blocking_taints([CORDON], self._tolerations)
        self._blocking: dict[tuple[Taint, ...], list[str]] = {}

    def room(self, node: Node) -> Room:
        if node.ready and node.schedulable and not node.taints:
            return UNLIMITED
        found = [] if node.ready else [_NOT_READY]
        if not (node.schedulable or self._tolerates_cordon):
            found.append(_CORDONED)
        if (keys := self._blocking.get(node.taints)) is None:
            blocking = blocking_taints(node.taints, self._tolerations)
            keys = self._blocking[node.taints] = list(dict.fromkeys(each.key for each in blocking))
        for key in keys:
            # A state's own taint would be the same reason twice.
            if (node.ready or key not in UNREADY_TAINTS) and (
                node.schedulable or key != CORDON.key
            ):
                found.append((RejectionReason.TAINT, key, None))
        return found or UNLIMITED


TAINTS = Rule(_Taints, ("tolerations",), selects_daemon_nodes=True)
