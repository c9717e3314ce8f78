"""The solver's bounds against every order in which a scheduler could bind the replicas."""

import random
from collections import Counter
from functools import cache

import pytest

from resolvers.placement import solver
from resolvers.placement.domains import MaxSkew, OnePerDomain, SameDomain
from resolvers.placement.solver import Slot, assign, solve


def random_case(chance):
    slots = [
        Slot(
            {"host": str(n), "zone": chance.choice("abc"), "rack": chance.choice("xyz")},
            chance.randint(1, 3),
        )
        for n in range(chance.randint(1, 6))
    ]
    limits = []
    for key in chance.sample(["host", "zone", "rack"], chance.randint(1, 3)):
        domains = sorted({slot.labels[key] for slot in slots}) + ["full"] * (chance.random() < 0.3)
        existing = {domain: chance.choice([0, 0, 0, 1, 2]) for domain in domains}
        skew = MaxSkew(key, chance.randint(1, 2), chance.choice([1, 1, 1, 3]), existing)
        limits.append(
            chance.choice([skew, skew, OnePerDomain(key), SameDomain(key, is_our_choice=False)])
        )
    return slots, limits


def allows(limit, slots, placed, domain):
    counts = Counter()
    for slot, count in zip(slots, placed, strict=True):
        counts[slot.labels[limit.key]] += count
    if isinstance(limit, OnePerDomain):
        return not counts[domain]
    if isinstance(limit, SameDomain):
        return counts[domain] == sum(placed)
    totals = {each: count + counts[each] for each, count in limit.existing.items()}
    least = min(totals.values()) if len(totals) >= limit.min_domains else 0
    return totals[domain] + 1 - least <= limit.skew


def every_order(slots, limits):
    """The counts at which a scheduler can stop, and every state on the way."""
    states = set()

    @cache
    def ends(placed):
        states.add(placed)
        following = [
            ends((*placed[:n], placed[n] + 1, *placed[n + 1 :]))
            for n, slot in enumerate(slots)
            if placed[n] < slot.room
            and all(allows(each, slots, placed, slot.labels[each.key]) for each in limits)
        ]
        return frozenset().union(*following) or frozenset([sum(placed)])

    return ends((0,) * len(slots)), states


# With no search, small cases get the bounds that large ones do.
@pytest.mark.parametrize("searched_slots", [16, 0])
def test_the_bounds_hold_in_every_order(searched_slots, monkeypatch):
    monkeypatch.setattr(solver, "_MOST_SEARCHED_SLOTS", searched_slots)
    for seed in range(1000):
        slots, limits = random_case(random.Random(seed))
        (ends, states), found = every_order(slots, limits), solve(slots, limits)
        assert found.least <= min(ends) <= max(ends) <= found.most, seed
        if searched_slots or len(limits) == 1:
            assert (found.least, found.most) == (min(ends), max(ends)), seed
        assigned = dict(
            zip(map(id, found.slots), assign(found.slots, found.caps, found.least), strict=True)
        )
        assert sum(assigned.values()) == found.least, seed
        assert tuple(assigned.get(id(slot), 0) for slot in slots) in states, seed
