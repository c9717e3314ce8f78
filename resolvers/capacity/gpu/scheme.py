"""What a way of handing out GPUs declares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import ceil, floor
from typing import ClassVar, NamedTuple

from msgspec import Struct

from resolvers.capacity.gpu.units import WHOLE_CARDS, cards_by_weight, kai_cards
from resolvers.model.gpu import (
    KOORDINATOR_GPU,
    KOORDINATOR_SHARED,
    NVIDIA_GPU,
    WHOLE_CARD_RESOURCES,
    Allocator,
    CardShare,
    GpuCard,
    GpuLayout,
    GpuRequest,
)
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.resources import Amounts, add_amounts, subtract_amounts

_ROUNDING = 1e-9

# What a request can need besides resources. No resource can have these names.
IDLE_CARDS = "(untouched cards)"
ONE_BY_CARD = "(one of the replicas that fit card by card)"
ABSENT_CARDS = "(whole cards, on a node that hands out none)"


class NodeFacts(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    # status.capacity
    capacity: Amounts


class CardUse(Struct, frozen=True, gc=False):
    requested: float
    held: float
    # What is left if the node is usable, and how many cards of that are untouched.
    free: float
    idle_cards: int
    cards: tuple[GpuCard, ...] | None = None


class Scheme(ABC):
    """The defaults suit cards that are known only as units of resources, by `layout.weights`."""

    name: ClassVar[str]
    # The schemes that would claim its nodes too, by reading the same resources less well.
    overrides: ClassVar[tuple[str, ...]] = ()
    # Those that pods ask for its cards by. Names that `is_gpu_resource` knows may be left out.
    resources: ClassVar[tuple[str, ...]] = ()
    # Whether a Koordinator reservation keeps its cards from other pods.
    reservable: ClassVar[bool] = True

    @abstractmethod
    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        """The node's cards, or a `problem`; None if it is not of this scheme.

        `base` is what the labels say.
        """

    def cards_offered(self, layout: GpuLayout, amounts: Mapping[str, int]) -> float:
        """The working cards behind a node's allocatable amounts."""
        return sum(amounts.get(name, 0) * weight for name, weight in layout.weights.items())

    def cards_advertised(self, layout: GpuLayout, capacity: Mapping[str, int]) -> float:
        """What it would offer if none had failed. Under MIG that may be less than all its cards."""
        return self.cards_offered(layout, capacity)

    def counts(self, layout: GpuLayout, resource: str) -> bool:
        """Whether what pods take under this name shows in the node's cards."""
        known = resource in layout.weights or resource in WHOLE_CARD_RESOURCES
        return known or resource.startswith(KOORDINATOR_GPU)

    def charge(
        self, layout: GpuLayout, asked: Mapping[str, int], shares: tuple[CardShare, ...] = ()
    ) -> float | None:
        """The cards that one request takes. None if that cannot be told."""
        if shares and shares[0].allocator is Allocator.KAI:
            units = kai_cards(shares, layout.memory_per_card)
            return units and units * layout.weights.get(NVIDIA_GPU, 1.0)
        return cards_by_weight(asked, WHOLE_CARDS | layout.weights, layout.memory_per_card) or None

    def use(
        self, layout: GpuLayout, offered: Amounts, pods: Sequence[Pod], held: Mapping[str, Amounts]
    ) -> CardUse:
        """`offered` is what the node lets pods take; `held`, what reservations hold, by uid."""
        requests = [*(pod.amounts for pod in pods), *held.values()]
        sizes = [self.charge(layout, pod.amounts, pod.shares) or 0.0 for pod in pods]
        sizes += [self.charge(layout, amounts) or 0.0 for amounts in held.values()]
        requested, reserved = sum(sizes[: len(pods)]), sum(sizes[len(pods) :])
        free = max(0.0, self.cards_offered(layout, offered) - requested - reserved)
        idle = self.idle_cards(layout, offered, requests, sizes)
        return CardUse(requested, reserved, free, min(idle, whole_number(free)))

    def idle_cards(
        self, layout: GpuLayout, offered: Amounts, requests: list[Amounts], sizes: list[float]
    ) -> int:
        """Kubernetes does not say which card a share is on, so each is taken to touch another."""
        touched = sum(
            max(ceil(size - _ROUNDING), request.get(KOORDINATOR_SHARED, 0))
            for request, size in zip(requests, sizes, strict=True)
        )
        return max(0, whole_number(self.cards_offered(layout, offered)) - touched)

    def still_held(self, layout: GpuLayout, reserved: Amounts, pods: Sequence[Pod]) -> Amounts:
        """What a reservation holds beside its own pods."""
        held = subtract_amounts(reserved, add_amounts([pod.amounts for pod in pods]))
        if self.reservable:
            return held
        return {name: n for name, n in held.items() if not self.counts(layout, name)}

    def drawable(self, node: Node, uid: str, held: Amounts, request: GpuRequest) -> Amounts:
        """What a reservation holds, under each name that its owners may need it by."""
        if (layout := node.gpu_layout) is None or layout.whole_resource not in held:
            return held
        return held | {IDLE_CARDS: whole_number(self.charge(layout, held) or 0)}

    def need(self, layout: GpuLayout, request: GpuRequest) -> Amounts:
        """What one replica takes. Nodes with the same `whole_resource` must get the same."""
        count, resource, whole = request.count, request.resource, layout.whole_resource
        if not count:
            return {}
        if request.share:
            return {NVIDIA_GPU: count, ONE_BY_CARD: 1}
        if whole is None:
            # Such a node may have units of that name, but they are not whole cards.
            return {resource: count} if resource else {ABSENT_CARDS: 1}
        weight = layout.weights.get(whole, 1.0)
        if resource is None:
            return {whole: round(count / weight), IDLE_CARDS: count}
        return {resource: count} | (
            {IDLE_CARDS: count} if resource == whole and weight == 1 else {}
        )

    def requested(self, layout: GpuLayout, request: GpuRequest) -> Amounts:
        """What a pod with that request has in its spec."""
        need = self.need(layout, request) | request.share
        return {n: a for n, a in need.items() if n not in (IDLE_CARDS, ONE_BY_CARD, ABSENT_CARDS)}

    def shares_for(self, node: Node, request: GpuRequest) -> tuple[CardShare, ...]:
        """The cards that one more replica could get, where it fits card by card."""
        return ()

    def replicas_by_card(self, node: Node, request: GpuRequest) -> int:
        """For a request whose `need` has ONE_BY_CARD."""
        return 0

    def shortage(self, node: Node, request: GpuRequest) -> tuple[str, float]:
        """Where no replica fits card by card: the resource that is short, and by how much."""
        return NVIDIA_GPU, float(request.count or len(request.parts))


def whole_number(cards: float) -> int:
    return floor(cards + _ROUNDING)


def unused_cards(
    layout: GpuLayout, resource: str, offered: Amounts, requests: list[Amounts]
) -> int:
    """Of the cards behind one resource, if each unit that is taken is on another card."""
    cards = whole_number(offered.get(resource, 0) * layout.weights[resource])
    return max(0, cards - sum(request.get(resource, 0) for request in requests))
