"""What each card carries, on a node whose cards are alike and known only by their number.

Koordinator and KAI record on a pod which card its share is on, and nothing on the node.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor

from resolvers.capacity.gpu.units import ROUNDING, Load, load_of, replicas_on_different_cards
from resolvers.model.gpu import Allocator, CardShare
from resolvers.model.pod import Pod


class CardLoads:
    def __init__(self, cards: int, card_memory: int | None) -> None:
        self._cards, self._card_memory = cards, card_memory
        # The cards that something is on, by their allocator's name for them.
        self._named: dict[tuple[Allocator, str], Load] = {}
        self._unnamed: list[Load] = []
        self._whole = 0
        self._by_reservation: dict[str | None, list[Load]] = {}

    @property
    def idle(self) -> int:
        return max(0, self._cards - self._whole - len(self._named) - len(self._unnamed))

    @property
    def used(self) -> float:
        return self._whole + sum(load.used for load in (*self._named.values(), *self._unnamed))

    def place(self, pods: Iterable[Pod]) -> None:
        """Pods that have shares."""
        fractions = []
        for pod in pods:
            for share in pod.shares:
                # Bytes of a card of unknown size may be all of it.
                load = load_of(share, self._card_memory) or Load(0, 100, share.allocator)
                if share.uuid or not load.used:
                    card = self._card(share.allocator, share.uuid or pod.id)
                    card.add(load)
                    self._by_reservation.setdefault(pod.reservation_uid, []).append(card)
                else:
                    fractions.append(load)
        # KAI's fractions that name no card are still on those of its holder pods.
        for number, load in enumerate(sorted(fractions, key=_size, reverse=True)):
            roomy = [card for card in self._named.values() if card.room_for(load)]
            fresh = None if roomy else self._card(Allocator.KAI, f"/{number}")
            (fresh or min(roomy, key=_size)).add(load)

    def spread(self, requests: Iterable[tuple[float, int]]) -> None:
        """Requests that name no card: so much, on at least so many. Each may be on idle ones."""
        for size, least in sorted(requests, reverse=True):
            count = max(least, ceil(size - ROUNDING))
            if size >= count or count > self._cards:
                self._whole += floor(size + ROUNDING)
                size, count = size % 1, ceil(size % 1 - ROUNDING)
            for _ in range(count):
                self._next_card(size / count).add(Load(100 * size / count, 100 * size / count))

    def hold(self, held: Mapping[str, float]) -> None:
        """By uid, the cards that reservations still hold: first, the rest of those they use."""
        rest = []
        for uid, size in sorted(held.items()):
            for card in sorted(self._by_reservation.get(uid, ()), key=_size, reverse=True):
                part = max(0.0, min(size, 1 - card.used))
                card.add(Load(100 * part, 100 * part))
                size -= part
            if size > ROUNDING:
                rest += [(float(floor(size + ROUNDING)), 0), (size - floor(size + ROUNDING), 0)]
        self.spread(rest)

    def replicas(self, parts: Sequence[CardShare]) -> int:
        """Of a pod that needs these equal shares, each on another card."""
        if (share := load_of(parts[0], self._card_memory)) is None:
            return 0
        cards = [*self._named.values(), *self._unnamed, *[Load()] * self.idle]
        return replicas_on_different_cards([card.room_for(share) for card in cards], len(parts))

    def _card(self, allocator: Allocator, name: str) -> Load:
        return self._named.setdefault((allocator, name), Load(0, 0, allocator))

    def _next_card(self, size: float) -> Load:
        shared = () if self.idle else (*self._named.values(), *self._unnamed)
        emptiest = min(shared, key=_size, default=None)
        if emptiest is None or emptiest.used + size > 1 + ROUNDING:
            self._unnamed.append(emptiest := Load())
        return emptiest


def _size(load: Load) -> tuple[float, float, float]:
    return load.used, load.cores, load.memory
