"""Where identical replicas fit in one cluster, and why not elsewhere."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from resolvers.model.gpu import LARGEST_INT
from resolvers.model.node import Node
from resolvers.placement.request import Demand
from resolvers.placement.rules.resources import Fit, Obstacle, RejectionReason

_NEAREST = 5
_REASONS = list(RejectionReason)
# By how much is missing, the places of those nodes among the refusers.
_Misses = dict[float | None, list[int]]


class PodSet(Struct, frozen=True):
    demand: Demand
    replicas: int
    # The node label whose value all replicas must share.
    topology_key: str | None = None


class Assignment(NamedTuple):
    node: Node
    replicas: int


class NearMiss(NamedTuple):
    node: Node
    missing: float | None


class Rejection(NamedTuple):
    reason: RejectionReason
    subject: str | None
    node_count: int
    nearest: list[NearMiss]


class Placement:
    """`nodes` are one cluster's, settled, with their pods known."""

    def __init__(self, cluster_id: str, pods: PodSet, nodes: Sequence[Node]) -> None:
        self.cluster_id, self.pods = cluster_id, pods
        self.fit = Fit(pods.demand)
        self._takers: list[tuple[Node, int]] = []
        self._refusers: list[tuple[Node, list[Obstacle]]] = []
        # By topology value; without a topology, under None.
        self.room_by_domain: Counter[str | None] = Counter()
        self._try(nodes)
        domains = sorted(self.room_by_domain, key=lambda d: (-self.room_by_domain[d], d))
        self.topology_value = domains[0] if domains else None
        self.max_replicas = min(self.room_by_domain[self.topology_value], LARGEST_INT)
        self.fits = self.max_replicas >= pods.replicas
        if pods.topology_key:
            self._keep_to_domain(pods.topology_key)

    def _try(self, nodes: Sequence[Node]) -> None:
        fit, key = self.fit, self.pods.topology_key
        selector = self.pods.demand.node_selector
        if selector.requirements:
            nodes = [node for node in nodes if selector.matches(node.labels)]
        for node in nodes:
            count, obstacles = fit.on(node)
            domain = node.labels.get(key) if key else None
            if key and domain is None:
                obstacles.append((RejectionReason.TOPOLOGY, key, None))
            if obstacles:
                self._refusers.append((node, obstacles))
            else:
                self._takers.append((node, count))
                self.room_by_domain[domain] += count

    def _keep_to_domain(self, key: str) -> None:
        elsewhere: list[Obstacle] = [(RejectionReason.TOPOLOGY, key, None)]
        takers, value = self._takers, self.topology_value
        self._takers = [each for each in takers if each[0].labels[key] == value]
        self._refusers += [(node, elsewhere) for node, _ in takers if node.labels[key] != value]

    @property
    def assignments(self) -> list[Assignment]:
        """Nodes with the fewest whole cards free come first, so that large blocks stay whole."""
        left, assigned = self.pods.replicas, []
        for node, count in heapq.nsmallest(left, self._takers, key=_tightness):
            assigned.append(Assignment(node, min(count, left)))
            if (left := left - count) <= 0:
                break
        return assigned

    @property
    def rejections(self) -> list[Rejection]:
        """The reasons that hold for the most nodes come first."""
        # By what is missing, so that only the closest need to be ranked.
        alike = defaultdict(list)
        for index, (_, obstacles) in enumerate(self._refusers):
            for obstacle in obstacles:
                alike[obstacle].append(index)
        misses: dict[tuple[RejectionReason, str | None], _Misses] = defaultdict(dict)
        for (reason, subject, missing), indexes in alike.items():
            misses[reason, subject][missing] = indexes
        rejections = [
            Rejection(reason, subject, sum(map(len, found.values())), self._nearest(found))
            for (reason, subject), found in misses.items()
        ]
        rejections.sort(key=lambda r: (-r.node_count, _REASONS.index(r.reason), r.subject or ""))
        return rejections

    def _nearest(self, misses: _Misses) -> list[NearMiss]:
        """By how little they lack, and then by how little else is in the way."""
        nearest: list[NearMiss] = []
        for missing in heapq.nsmallest(_NEAREST, misses, key=lambda amount: amount or 0):
            refusers = map(self._refusers.__getitem__, misses[missing])
            best = heapq.nsmallest(_NEAREST - len(nearest), refusers, key=lambda each: len(each[1]))
            nearest += [NearMiss(node, missing) for node, _ in best]
        return nearest


def _tightness(taker: tuple[Node, int]) -> tuple[int, int, int, str]:
    node, count = taker
    return node.idle_cards, count, (node.headroom or {}).get("cpu", 0), node.name
