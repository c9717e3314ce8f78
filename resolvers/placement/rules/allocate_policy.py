"""Koordinator keeps reservations that name an allocate policy, as ours do, from the others."""

from collections.abc import Sequence

from resolvers.model.node import Node
from resolvers.placement.blocker import Blocker, BlockerKind, counted
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)

_CONFLICT: list[Obstacle] = [(RejectionReason.RESERVED, "allocatePolicy", None)]


class _AllocatePolicy(Check):
    def room(self, node: Node) -> Room:
        held = (each for each in node.reservations or () if each.holds_capacity)
        return _CONFLICT if any(each.allocate_policy is None for each in held) else UNLIMITED

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        message = (
            f"Reservations that name no allocate policy are on {counted(len(misses), 'node')},"
            " and Koordinator puts ours on none of those."
        )
        return Blocker(BlockerKind.RESERVED, subject, message)


ALLOCATE_POLICY = Rule(lambda pods, _: _AllocatePolicy() if pods.are_reservations else None)
