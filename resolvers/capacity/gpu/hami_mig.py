"""HAMi's dynamic MIG, which rounds each share up to a profile and makes that instance."""

from functools import lru_cache

from resolvers.model.gpu import GpuCard, MigProfile
from resolvers.model.gpu_models import hardware_of


@lru_cache(maxsize=64)
def default_profiles(product: str, memory: int | None) -> tuple[MigProfile, ...]:
    """Up to 2.9 only the scheduler's settings list them. These are its chart's defaults."""
    rows = hardware_of(product, memory)
    if len(rows) != 1 and not (rows := tuple(row for row in rows if not row.needs_mark)[:1]):
        return ()
    table = rows[0].mig_profiles
    card_slices = max(table.values(), default=0)
    by_slices: dict[int, MigProfile] = {}
    for name, instances in table.items():
        slices, gibibytes = map(int, name.removesuffix("gb").split("g."))
        # It leaves out those with double memory, and 4g beside 3g.
        if slices == card_slices or instances > 1:
            cores = 100 if slices == card_slices else slices * (100 // card_slices)
            by_slices.setdefault(slices, MigProfile(gibibytes * 2**30, cores, instances))
    return tuple(by_slices.values())


def rounded_up(card: GpuCard, memory: int) -> MigProfile:
    profiles = card.mig_profiles
    return next((each for each in profiles if each.memory >= memory), profiles[-1])


def free_instances(card: GpuCard, memory: int) -> list[MigProfile]:
    """The instances that shares of this size would get, one after another."""
    has_placements = any(each.placements for each in card.mig_profiles)
    return _by_placement(card, memory) if has_placements else _by_geometry(card, memory)


def _by_placement(card: GpuCard, memory: int) -> list[MigProfile]:
    """From 2.10: the smallest profile that is large enough, and has its memory slices free."""
    taken = 0
    for share in card.mig_shares:
        taken |= share.mig
    for size in sorted((share.memory for share in card.mig_shares if not share.mig), reverse=True):
        places = rounded_up(card, size).placements
        taken |= next((place for place in places if not place & taken), -1)
    found = []
    for profile in card.mig_profiles:
        for place in profile.placements if profile.memory >= memory else ():
            if not place & taken:
                taken |= place
                found.append(profile)
    return found


def _by_geometry(card: GpuCard, memory: int) -> list[MigProfile]:
    """Up to 2.9: a card's first share divides all of it, until its last one ends."""
    profiles, shares = card.mig_profiles, card.mig_shares
    largest = rounded_up(card, max((share.memory for share in shares), default=memory))
    number = max([profiles.index(largest), *(share.mig for share in shares)])
    main, smallest = profiles[min(number, len(profiles) - 1)], profiles[0]
    free = [main] * main.instances
    if number == 1 and 2 * main.instances < smallest.instances:
        free.insert(0, smallest)  # Three of 2g leave a slice.
    for share in shares:
        if not free:
            break
        free.remove(next((each for each in free if each.memory >= share.memory), free[-1]))
    return [each for each in free if each.memory >= memory]
