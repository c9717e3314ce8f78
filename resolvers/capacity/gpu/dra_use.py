"""What the allocated claims leave of a node's DRA devices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from resolvers.capacity.gpu.dra_cards import DraCard, Form
from resolvers.capacity.gpu.dra_packing import most_that_fits
from resolvers.model.devices import AllocatedDevice, Device, DeviceId, ResourceClaim, ResourceSlice
from resolvers.model.gpu import LARGEST_INT, DraTotals, GpuCard
from resolvers.model.quantity import ONE

# Driver, pool, counter set and counter.
CounterId = tuple[str, str, str, str]


class DeviceUse:
    """Used means listed in a claim's allocation, whether or not a pod uses that claim."""

    def __init__(self, slices: Sequence[ResourceSlice], claims: Iterable[ResourceClaim]) -> None:
        self.allocations: dict[DeviceId, list[AllocatedDevice]] = defaultdict(list)
        for claim in claims:
            for each in claim.devices or ():
                self.allocations[each.id].append(each)
        self.counters: Counter[CounterId] = Counter()
        for each_slice in slices:
            self._add_counters(each_slice)

    def _add_counters(self, published: ResourceSlice) -> None:
        driver, pool = published.driver, published.pool
        for name, counters in published.counter_sets.items():
            for counter, amount in counters.items():
                self.counters[driver, pool, name, counter] += amount
        for device in published.devices:
            if device.counters and (driver, pool, device.name) in self.allocations:
                for name, counter, amount in device.counters:
                    self.counters[driver, pool, name, counter] -= amount

    def taken(self, device_id: DeviceId, device: Device) -> float:
        """The part of the device that is allocated."""
        held = self.allocations.get(device_id)
        return part_of(device, held) if held else 0.0

    def left(self, device_id: DeviceId, device: Device) -> float:
        """The part that can still be allocated. Another partition may have taken its counters."""
        if device_id in self.allocations:
            return 1 - self.taken(device_id, device)
        driver, pool, _ = device_id
        fits = all(self.counters[driver, pool, s, c] >= n for s, c, n in device.counters)
        return float(fits)


def part_of(device: Device, allocations: Sequence[AllocatedDevice]) -> float:
    if not device.shareable or any(each.consumed is None for each in allocations):
        return 1.0
    parts = [
        sum((each.consumed or {}).get(name, 0) for each in allocations) / amount
        for name, amount in device.capacity.items()
        if amount
    ]
    return min(1.0, max(parts, default=1.0))


def totals_of(cards: Sequence[DraCard], use: DeviceUse) -> tuple[DraTotals, tuple[GpuCard, ...]]:
    """Raises ValueError."""
    advertised = offered = all_used = free = 0.0
    idle, shown = 0, []
    for card in cards:
        healthy = [form for form in card.forms if form.healthy]
        taken = [form for form in card.forms if form.id in use.allocations]
        used = min(1.0, sum(form.fraction * use.taken(form.id, form.device) for form in taken))
        left = [(form, use.left(form.id, form.device)) for form in healthy]
        advertised += _at_most_one(card.forms)
        offered += _at_most_one(healthy)
        all_used += used
        free += _free(left, use, 1 - used)
        idle += not taken and any(form.is_whole and part for form, part in left)
        shown.append(_shown(card, used, sum(len(use.allocations[f.id]) for f in taken)))
    return DraTotals(advertised, offered, all_used, free, idle), tuple(shown)


def _free(left: Sequence[tuple[Form, float]], use: DeviceUse, unused: float) -> float:
    """Partitions that each fit may exclude one another."""
    apart, overlapping = 0.0, []
    for form, part in left:
        if not form.device.counters or form.id in use.allocations:
            apart += form.fraction * part
        elif part and form.is_whole:
            return unused
        elif part:
            driver, pool, _ = form.id
            drawn = {(driver, pool, s, c): amount for s, c, amount in form.device.counters}
            overlapping.append((form.fraction, drawn))
    if overlapping and apart < unused:
        return apart + most_that_fits(overlapping, use.counters, unused - apart)
    return min(unused, apart)


def _at_most_one(forms: Iterable[Form]) -> float:
    return min(1.0, sum(form.fraction for form in forms))


def _most_claims(form: Form) -> int:
    """That its card holds. NVIDIA's driver counts shares in a capacity, and AMD's partitions."""
    capacity = form.device.capacity
    shares = (capacity.get("shares") or capacity.get("partitions") or ONE) // ONE
    return min(LARGEST_INT, round(shares / form.fraction))


def _shown(card: DraCard, used: float, claims: int) -> GpuCard:
    memory = card.memory or 0
    return GpuCard(
        uuid=card.uuid,
        healthy=any(form.healthy for form in card.forms),
        shares_total=max(claims, *map(_most_claims, card.forms)),
        memory_total=memory,
        core_percent_total=100,
        shares_used=claims,
        memory_used=round(used * memory),
        core_percent_used=round(used * 100),
        model=card.model,
        product=card.product,
        memory=card.memory,
    )
