"""What a request takes of one HAMi card, and how many such shares the card has room for."""

from collections.abc import Mapping
from typing import NamedTuple

from resolvers.capacity.gpu.hami_mig import free_instances, rounded_up
from resolvers.model.gpu import (
    HAMI_AMD_CORES,
    HAMI_AMD_MEMORY,
    HAMI_CORES,
    HAMI_MEMORY,
    HAMI_MEMORY_PERCENT,
    MIB,
    CardShare,
    GpuCard,
)


class Ask(NamedTuple):
    """A request's settings, which hold for each of its cards."""

    memory: int
    memory_percent: int
    core_percent: int
    # AMD's cards register their compute units, and a request that names no part takes them all.
    in_compute_units: bool

    @classmethod
    def of(cls, amounts: Mapping[str, int], *, in_compute_units: bool) -> "Ask":
        get = amounts.get
        memory = (get(HAMI_MEMORY) or get(HAMI_AMD_MEMORY, 0)) * MIB
        cores = min(100, get(HAMI_CORES) or get(HAMI_AMD_CORES, 0))
        return cls(memory, min(100, get(HAMI_MEMORY_PERCENT) or 100), cores, in_compute_units)

    def memory_on(self, card: GpuCard) -> int:
        return self.memory or card.memory_total * self.memory_percent // 100

    def cores_on(self, card: GpuCard) -> int:
        if self.in_compute_units:
            return max(1, card.core_percent_total * (self.core_percent or 100) // 100)
        return self.core_percent

    def fraction_of(self, card: GpuCard) -> float:
        if card.mig_profiles:
            profile = rounded_up(card, self.memory_on(card))
            return card.fraction(profile.memory, profile.core_percent)
        return card.fraction(self.memory_on(card), self.cores_on(card))

    def shares_on(self, card: GpuCard, most: int) -> list[CardShare]:
        """The next ones that the card would give."""
        count, memory = min(most, self.room_on(card)), self.memory_on(card)
        if not card.mig_profiles:
            return [CardShare(card.uuid, memory, self.cores_on(card))] * count
        instances = free_instances(card, memory)[:count]
        return [CardShare(card.uuid, each.memory, each.core_percent) for each in instances]

    def room_on(self, card: GpuCard) -> int:
        """By HAMi's rules: 100% is exclusive, and a card with no compute left takes no more."""
        memory, cores = self.memory_on(card), self.cores_on(card)
        slots = card.shares_total - card.shares_used
        free_memory = card.memory_total - card.memory_used
        free_cores = card.core_percent_total - card.core_percent_used
        if free_cores <= 0 or (cores == card.core_percent_total == 100 and card.shares_used):
            return 0
        if not card.mig_profiles:
            by_cores = free_cores // cores if cores else slots
            return max(0, min(slots, free_memory // (memory or 1), by_cores))
        room = 0
        for instance in free_instances(card, memory):
            if room < slots and free_memory >= memory and free_cores >= max(1, cores):
                room += 1
                free_memory -= instance.memory
                free_cores -= instance.core_percent
        return room
