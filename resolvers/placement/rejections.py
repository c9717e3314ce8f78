"""The nodes that take no replica, by reason."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from resolvers.placement.rules.rule import NearMiss, RejectionReason
from resolvers.placement.trial import Rejected

_NEAREST = 5
_REASONS = list(RejectionReason)

# By how much is missing, the places of those nodes among the rejected.
_Misses = dict[float | None, list[int]]


class Rejection(NamedTuple):
    reason: RejectionReason
    subject: str | None
    node_count: int
    nearest: list[NearMiss]


def by_reason(rejected: Rejected) -> list[Rejection]:
    """The reasons that hold for the most nodes come first."""
    # By what is missing, so that only the closest need to be ranked.
    alike = defaultdict(list)
    for index, (_, obstacles) in enumerate(rejected):
        for obstacle in obstacles:
            alike[obstacle].append(index)
    misses: dict[tuple[RejectionReason, str | None], _Misses] = defaultdict(dict)
    for (reason, subject, missing), indexes in alike.items():
        misses[reason, subject][missing] = indexes
    rejections = [
        Rejection(reason, subject, sum(map(len, found.values())), _nearest(rejected, found))
        for (reason, subject), found in misses.items()
    ]
    rejections.sort(key=lambda r: (-r.node_count, _REASONS.index(r.reason), r.subject or ""))
    return rejections


def _nearest(rejected: Rejected, misses: _Misses) -> list[NearMiss]:
    """By how little they lack, and then by how little else is in the way."""
    nearest: list[NearMiss] = []
    for missing in heapq.nsmallest(_NEAREST, misses, key=lambda amount: amount or 0):
        alike = map(rejected.__getitem__, misses[missing])
        best = heapq.nsmallest(_NEAREST - len(nearest), alike, key=lambda each: len(each[1]))
        nearest += [NearMiss(node, missing) for node, _ in best]
    return nearest
