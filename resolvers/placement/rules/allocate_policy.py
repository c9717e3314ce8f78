"""Koordinator keeps reservations that name an allocate policy, as ours do, from the others."""

from resolvers.model.node import Node
from resolvers.placement.rules.rule import UNLIMITED, Check, Obstacle, RejectionReason, Room, Rule

_CONFLICT: list[Obstacle] = [(RejectionReason.RESERVED, "allocatePolicy", None)]


class _AllocatePolicy(Check):
    def room(self, node: Node) -> Room:
        held = (each for each in node.reservations or () if each.holds_capacity)
        return _CONFLICT if any(each.allocate_policy is None for each in held) else UNLIMITED


ALLOCATE_POLICY = Rule(lambda pods, _: _AllocatePolicy() if pods.are_reservations else None)
