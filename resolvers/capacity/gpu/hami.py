"""HAMi, which registers each card and gives pods shares of single cards."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from resolvers.capacity.gpu.hami_annotations import REGISTRATION, parse_registration
from resolvers.capacity.gpu.scheme import CardUse, NodeFacts, Scheme
from resolvers.model.gpu import (
    HAMI_CORES,
    HAMI_MEMORY,
    HAMI_MEMORY_PERCENT,
    HAMI_RESOURCES,
    LARGEST_INT,
    MIB,
    NVIDIA_GPU,
    CardShare,
    GpuCard,
    GpuLayout,
    GpuRequest,
    GpuSharing,
)
from resolvers.model.gpu_models import gpu_model
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.resources import Amounts


class Hami(Scheme):
    name = "HAMi"
    overrides = ("MIG", "time slicing", "device plugin", "Koordinator")

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        if not (registration := node.annotations.get(REGISTRATION)):
            return None
        try:
            cards, registered_as = parse_registration(registration)
        except ValueError as error:
            problem = f"its {REGISTRATION} annotation cannot be read ({error})"
            return replace(base, sharing=GpuSharing.HAMI, problem=problem)
        # The annotation outlives HAMi. A node that is back on the stock plugin has one unit a card.
        slots = sum(card.shares_total for card in cards)
        if not cards or node.capacity.get(NVIDIA_GPU) == len(cards) < slots:
            return None
        product = base.product or registered_as
        return replace(
            base,
            sharing=GpuSharing.HAMI,
            model=product and gpu_model(product),
            product=product,
            memory_per_card=base.memory_per_card or cards[0].memory_total or None,
            card_count=float(len(cards)),
            whole_resource=NVIDIA_GPU,
            cards=cards,
        )

    def cards_offered(self, layout: GpuLayout, amounts: Mapping[str, int]) -> float:
        # With its device plugin down the node advertises nothing, whatever it once registered.
        running = amounts.get(NVIDIA_GPU, 0) > 0
        return float(sum(card.healthy for card in layout.cards) * running)

    def cards_advertised(self, layout: GpuLayout, capacity: Mapping[str, int]) -> float:
        return float(len(layout.cards))

    def counts(self, layout: GpuLayout, resource: str) -> bool:
        return resource == NVIDIA_GPU or resource in HAMI_RESOURCES

    def charge(
        self, layout: GpuLayout, asked: Mapping[str, int], shares: tuple[CardShare, ...] = ()
    ) -> float:
        cards = layout.cards
        if shares:
            by_uuid = {card.uuid: card for card in cards}
            return sum(
                by_uuid.get(share.uuid, cards[0]).fraction(share.memory, share.core_percent)
                for share in shares
            )
        memory = _memory_on(asked, cards[0])
        return asked.get(NVIDIA_GPU, 0) * cards[0].fraction(memory, asked.get(HAMI_CORES, 0))

    def use(
        self, layout: GpuLayout, offered: Amounts, pods: Sequence[Pod], held: Sequence[Amounts]
    ) -> CardUse:
        cards = _with_shares(layout.cards, pods)
        # Pods that HAMi did not place, and reservations, name no card.
        unplaced = [pod.amounts for pod in pods if not pod.shares]
        loose = sum(self.charge(layout, amounts) for amounts in unplaced)
        reserved = sum(self.charge(layout, amounts) for amounts in held)
        working = [card for card in cards if card.healthy and offered.get(NVIDIA_GPU)]
        free = max(0.0, sum(1 - card.used for card in working) - loose - reserved)
        touched = sum(amounts.get(NVIDIA_GPU, 0) for amounts in (*unplaced, *held))
        idle = max(0, sum(not card.shares_used for card in working) - touched)
        return CardUse(sum(card.used for card in cards) + loose, reserved, free, idle, cards)

    def replicas_by_card(self, node: Node, request: GpuRequest) -> int:
        """Each replica needs its shares on different cards."""
        cards, wanted = _open_cards(node), request.count
        if len(cards) < wanted:
            return 0
        rooms = _rooms(request, cards)
        if wanted == 1:
            return sum(rooms)
        rooms.sort(reverse=True)
        # With the roomiest k cards given to every replica, the others supply the rest.
        return min([sum(rooms[k:]) // (wanted - k) for k in range(wanted)])

    def shares_for(self, node: Node, request: GpuRequest) -> tuple[CardShare, ...]:
        cards, cores = _open_cards(node), request.share.get(HAMI_CORES, 0)
        rooms = [pair for pair in zip(_rooms(request, cards), cards, strict=True) if pair[0]]
        # One share goes to the fullest card. Several need the roomiest, for all replicas to fit.
        rooms.sort(key=lambda pair: pair[0], reverse=request.count > 1)
        chosen = [card for _, card in rooms[: request.count]]
        return tuple(CardShare(c.uuid, _memory_on(request.share, c), cores) for c in chosen)

    def shortage(self, node: Node, request: GpuRequest) -> tuple[str, float]:
        """What the last of the best cards lacks, in the unit of HAMi's resource."""
        cards, wanted = _open_cards(node), request.count
        if len(cards) < wanted:
            return NVIDIA_GPU, float(wanted - len(cards))
        lacks = sorted(
            [_memory_on(request.share, c) - c.memory_total + c.memory_used for c in cards]
        )
        if lacks[wanted - 1] > 0:
            return HAMI_MEMORY, lacks[wanted - 1] / MIB
        cores = max(1, request.share.get(HAMI_CORES, 0))
        lacks = sorted([cores - card.core_percent_total + card.core_percent_used for card in cards])
        if lacks[wanted - 1] > 0:
            return HAMI_CORES, float(lacks[wanted - 1])
        return NVIDIA_GPU, float(wanted - sum(map(bool, _rooms(request, cards))))


def _memory_on(amounts: Mapping[str, int], card: GpuCard) -> int:
    """Bytes that a request takes on each of its cards. Naming none takes the whole card's."""
    if mebibytes := amounts.get(HAMI_MEMORY):
        return mebibytes * MIB
    return card.memory_total * (amounts.get(HAMI_MEMORY_PERCENT) or 100) // 100


def _with_shares(cards: tuple[GpuCard, ...], pods: Sequence[Pod]) -> tuple[GpuCard, ...]:
    by_uuid = {card.uuid: card for card in cards}
    for pod in pods:
        for share in pod.shares:
            if card := by_uuid.get(share.uuid):
                by_uuid[share.uuid] = replace(
                    card,
                    shares_used=card.shares_used + 1,
                    memory_used=card.memory_used + share.memory,
                    core_percent_used=min(card.core_percent_used + share.core_percent, LARGEST_INT),
                )
    return tuple(by_uuid.values())


def _open_cards(node: Node) -> Sequence[GpuCard]:
    """Healthy cards, less one idle card for each claim that names none."""
    if not (node.gpu and node.gpu.cards and node.allocatable.get(NVIDIA_GPU)):
        return ()
    cards, idle = [], node.idle_cards
    for card in node.gpu.cards:
        if card.healthy and (card.shares_used or (idle := idle - 1) >= 0):
            cards.append(card)
    return cards


def _rooms(request: GpuRequest, cards: Sequence[GpuCard]) -> list[int]:
    """By HAMi's rules: 100% is exclusive, and a card with no compute left takes nothing more."""
    cores, memory = request.share.get(HAMI_CORES, 0), request.share.get(HAMI_MEMORY, 0) * MIB
    rooms = []
    for card in cards:
        room = card.shares_total - card.shares_used
        size = memory or _memory_on(request.share, card) or 1
        if (by_memory := (card.memory_total - card.memory_used) // size) < room:
            room = by_memory
        free_cores = card.core_percent_total - card.core_percent_used
        if cores:
            is_barred = cores == card.core_percent_total == 100 and card.shares_used
            room = 0 if is_barred else min(room, free_cores // cores)
        rooms.append(room if room > 0 and free_cores > 0 else 0)
    return rooms
