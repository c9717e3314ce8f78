"""The scheduler does not look at a pod until its scheduling gates are removed."""

from collections.abc import Sequence

from resolvers.placement.blocker import Blocker, BlockerKind
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import (
    Check,
    Rule,
)


class _Gates(Check):
    most = 0

    def __init__(self, gates: Sequence[str]) -> None:
        self.blockers = [
            Blocker(
                BlockerKind.SCHEDULING_GATE,
                gate,
                f"It has the scheduling gate {gate}, and waits until the gate's controller"
                " removes it.",
            )
            for gate in gates
        ]


def _prepare(pods: PodSet, _: ClusterState) -> Check | None:
    gates = pods.demand.constraints.gates
    return _Gates(gates) if gates and not pods.are_reservations else None


GATES = Rule(_prepare, ("schedulingGates",))
