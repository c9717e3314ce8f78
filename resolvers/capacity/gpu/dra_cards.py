"""Finds the physical cards among a node's DRA devices. One card can be listed in many forms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from resolvers.capacity.gpu.dra_drivers import (
    DRIVERS,
    address_of,
    functions_on_card,
    holds_all_partitions,
    is_accelerator_driver,
    is_healthy,
    is_mig,
    is_partition,
    is_passthrough,
    is_virtual_function,
    mig_fraction,
    physical_address,
    product_of,
)
from resolvers.model.devices import Device, DeviceId, ResourceSlice
from resolvers.model.gpu_models import gpu_model
from resolvers.model.quantity import ONE


class Form(NamedTuple):
    """One device, as a way to take some or all of a card."""

    id: DeviceId
    device: Device
    fraction: float
    is_whole: bool
    healthy: bool


class DraCard(NamedTuple):
    driver: str
    uuid: str
    product: str | None
    memory: int | None
    forms: tuple[Form, ...]

    @property
    def model(self) -> str | None:
        is_known = DRIVERS[self.driver].has_known_models
        return gpu_model(self.product) if self.product and is_known else self.product


class _Listed(NamedTuple):
    id: DeviceId
    device: Device
    address: str | None
    is_partition: bool


def current_slices(slices: Sequence[ResourceSlice]) -> tuple[ResourceSlice, ...]:
    """Only a pool's highest generation counts."""
    newest: dict[tuple[str, str], int] = defaultdict(int)
    for each in slices:
        newest[each.driver, each.pool] = max(newest[each.driver, each.pool], each.generation)
    return tuple(each for each in slices if each.generation == newest[each.driver, each.pool])


def find_cards(node_name: str, slices: Iterable[ResourceSlice]) -> list[DraCard]:
    """In order of driver and address. Raises ValueError if they cannot be told."""
    slices = [each for each in slices if is_accelerator_driver(each.driver)]
    _check_pools(slices)
    devices = {
        (each.driver, each.pool, device.name): device
        for each in slices
        for device in each.devices
        if device.node_name == node_name
    }
    listed = [
        _Listed(key, device, address_of(device), is_partition(key[0], device))
        for key, device in sorted(devices.items())
    ]
    virtual = _cards_of_virtual_functions(listed)
    addresses = {each.device.uuid: each.address for each in listed if each.device.uuid}
    by_card: dict[tuple[str, str], list[_Listed]] = defaultdict(list)
    for each in listed:
        by_card[each.id[0], virtual.get(each.address) or _card_key(each, addresses)].append(each)
    return [_card(*key, by_card[key], virtual) for key in sorted(by_card)]


def _check_pools(slices: Sequence[ResourceSlice]) -> None:
    """Schedulers differ in what they allocate from a pool that is incomplete or invalid."""
    pools: dict[tuple[str, str], list[ResourceSlice]] = defaultdict(list)
    for each in slices:
        if each.problem:
            raise ValueError(f"its ResourceSlice {each.name} cannot be read ({each.problem})")
        if each.devices and each.driver not in DRIVERS:
            raise ValueError(f"the DRA driver {each.driver} is not known")
        pools[each.driver, each.pool].append(each)
    for pool in pools.values():
        _check_pool(pool)


def _check_pool(slices: Sequence[ResourceSlice]) -> None:
    for each in slices:
        if len(slices) != each.slice_count:
            raise ValueError(
                f"the pool {each.pool} should have {each.slice_count} ResourceSlices,"
                f" and has {len(slices)}"
            )
    devices = [device for each in slices for device in each.devices]
    _check_unique("device", [device.name for device in devices])
    _check_unique("counter set", [name for each in slices for name in each.counter_sets])
    sets = {name: counters for each in slices for name, counters in each.counter_sets.items()}
    for device in devices:
        for name, counter, _ in device.counters:
            if counter not in sets.get(name, ()):
                raise ValueError(f"its ResourceSlices lack the counter {counter} of {name}")


def _check_unique(what: str, names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = min(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"its ResourceSlices list the {what} {twice} twice")


def _cards_of_virtual_functions(listed: Sequence[_Listed]) -> dict[str | None, str]:
    """From a function's address to its card's, which precedes it on the same bus."""
    functions = [each for each in listed if is_virtual_function(each.device)]
    physical = {each.address for each in listed} - {each.address for each in functions}
    cards: dict[str | None, str] = {}
    for each in functions:
        if each.address is None:
            raise ValueError(f"the partition {each.device.name} does not say which card it is of")
        bus = each.address.rpartition(":")[0]
        before = [a for a in physical if a and a.startswith(f"{bus}:") and a < each.address]
        cards[each.address] = physical_address(each.device) or max(before, default=f"{bus}:00.0")
    return cards


def _card_key(listed: _Listed, addresses: dict[str, str | None]) -> str:
    """The address comes first: a vfio twin has its card's, but an invented uuid."""
    device = listed.device
    if not listed.is_partition:
        return listed.address or device.uuid or "/".join(listed.id)
    if key := addresses.get(device.parent_uuid or "") or listed.address or device.parent_uuid:
        return key
    raise ValueError(f"the partition {device.name} does not say which card it is of")


def _card(driver: str, key: str, listed: list[_Listed], virtual: dict[str | None, str]) -> DraCard:
    # A passthrough twin says little of its card, and does not learn that the card has failed.
    described = [each.device for each in listed if not is_passthrough(each.device)]
    has_failed = bool(described) and not any(map(is_healthy, described))
    uuid = next(filter(None, (each.parent_uuid or each.uuid for each in described)), key)
    named = (product_of(driver, each) for each in described or [each.device for each in listed])
    product = next(filter(None, named), None)
    functions = {each.address for each in listed if each.address in virtual}
    forms = []
    for each in listed:
        fraction = _part_of_function(each, listed, product) if each.is_partition else 1.0
        if each.address in functions:
            fraction /= functions_on_card(each.device) or len(functions)
        is_whole = fraction == 1 and not each.is_partition
        healthy = not has_failed and is_healthy(each.device)
        forms.append(Form(each.id, each.device, fraction, is_whole, healthy))
    sizes = (form.device.capacity.get("memory", 0) for form in forms if form.is_whole)
    return DraCard(driver, uuid, product, max(sizes, default=0) // ONE or None, tuple(forms))


def _part_of_function(partition: _Listed, listed: Sequence[_Listed], product: str | None) -> float:
    if is_mig(partition.device):
        return mig_fraction(partition.device, product)
    if holds_all_partitions(partition.device):
        return 1.0
    # AMD's partitions divide a card evenly.
    return 1 / sum(each.is_partition and _layout(each) == _layout(partition) for each in listed)


def _layout(partition: _Listed) -> object:
    return partition.address, partition.device.attributes.get("partitionProfile")
