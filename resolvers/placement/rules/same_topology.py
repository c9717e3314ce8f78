"""`sameTopology`: all replicas go where one label has the same value."""

from collections.abc import Sequence

from resolvers.model.node import Node
from resolvers.placement.blocker import Blocker, BlockerKind, counted, how_many
from resolvers.placement.domains import Limit, SameDomain
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)


class _SameTopology(Check):
    def __init__(self, key: str) -> None:
        self._key = key
        self._obstacle: Obstacle = (RejectionReason.TOPOLOGY, key, None)
        self.limits = [(SameDomain(key, is_our_choice=True), self._obstacle)]

    def room(self, node: Node) -> Room:
        return UNLIMITED if self._key in node.labels else [self._obstacle]

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        message = f"The sameTopology label {subject} is missing on {counted(len(misses), 'node')}."
        return Blocker(BlockerKind.NO_MATCHING_NODE, subject, message)

    def explain_limit(self, limit: Limit, least: int, most: int) -> Blocker:
        message = f"Within one {limit.key}, {how_many(least, most)}. Ask without sameTopology."
        return Blocker(BlockerKind.FRAGMENTATION, limit.key, message)


SAME_TOPOLOGY = Rule(lambda pods, _: _SameTopology(key) if (key := pods.topology_key) else None)
