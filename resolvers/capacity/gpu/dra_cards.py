"""Finds the physical cards among a node's DRA devices. One card can be listed in many forms."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from resolvers.model.devices import Device, DeviceId, ResourceSlice
from resolvers.model.gpu import is_gpu_resource
from resolvers.model.gpu_models import gpu_model
from resolvers.model.metadata import blocking_taints
from resolvers.model.quantity import ONE


class Driver(NamedTuple):
    # The vendor's prefix in device plugins' resources.
    vendor: str
    # Values of the attribute `type`.
    whole_types: tuple[str, ...]
    partition_types: tuple[str, ...]
    product_attribute: str


DRIVERS = {
    "gpu.nvidia.com": Driver("nvidia.com/", ("gpu", "vfio"), ("mig",), "productName"),
    "gpu.amd.com": Driver("amd.com/", ("amdgpu", "vfio"), ("amdgpu-partition",), "productName"),
    "gpu.intel.com": Driver("gpu.intel.com/", ("gpu",), ("vf",), "model"),
}
_OTHER_ACCELERATORS = re.compile(r"\b(gaudi|habana|[nt]pu|neuron|ascend|mlu|accelerators?)\b")
_ADDRESSES = ("parentPciAddr", "resource.kubernetes.io/pciBusID", "pciAddr", "pciAddress")
_MIG_SLICES = re.compile(r"(?:([1-9])c\.)?([1-9])g\.")
_FOUR_SLICE_MODELS = ("A30", "RTX PRO 6000")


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


def is_accelerator_driver(driver: str) -> bool:
    return is_gpu_resource(driver) or _OTHER_ACCELERATORS.search(driver) is not None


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
    address_of = {d.uuid: _address(d) for d in devices.values() if d.uuid and _address(d)}
    by_card: dict[tuple[str, str], dict[DeviceId, Device]] = defaultdict(dict)
    for device_id in sorted(devices):
        device = devices[device_id]
        by_card[device_id[0], _card_key(device_id, device, address_of)][device_id] = device
    return [_card(*key, by_card[key]) for key in sorted(by_card)]


def _check_pools(slices: Sequence[ResourceSlice]) -> None:
    for each in slices:
        if each.problem:
            raise ValueError(f"its ResourceSlice {each.name} cannot be read ({each.problem})")
        if each.devices and each.driver not in DRIVERS:
            raise ValueError(f"the DRA driver {each.driver} is not known")
    listed = Counter((each.driver, each.pool) for each in slices)
    for each in slices:
        if (count := listed[each.driver, each.pool]) < each.slice_count:
            raise ValueError(
                f"only {count} of {each.pool}'s {each.slice_count} ResourceSlices exist"
            )
    names = Counter((s.driver, s.pool, device.name) for s in slices for device in s.devices)
    if twice := sorted(name for (_, _, name), count in names.items() if count > 1):
        raise ValueError(f"its ResourceSlices list the device {twice[0]} twice")


def _is_whole(driver: str, device: Device) -> bool:
    kind = device.attributes.get("type")
    if kind is None or kind in DRIVERS[driver].whole_types:
        return True
    if kind in DRIVERS[driver].partition_types:
        return False
    raise ValueError(f"{driver} publishes devices of the unknown type {str(kind)[:40]!r}")


def _address(device: Device) -> str | None:
    found = next(filter(None, map(device.attributes.get, _ADDRESSES)), None)
    return str(found).lower() if found else None


def _card_key(device_id: DeviceId, device: Device, address_of: dict[str, str | None]) -> str:
    """The address comes first: a vfio twin has its card's, but an invented uuid."""
    address = _address(device)
    if _is_whole(device_id[0], device):
        return address or device.uuid or "/".join(device_id)
    # A virtual function's address differs from its card's in the last digit.
    own = address and re.sub(r"\.\d$", ".0", address)
    if key := address_of.get(device.parent_uuid or "") or own or device.parent_uuid:
        return key
    raise ValueError(f"the partition {device.name} does not say which card it is of")


def _card(driver: str, key: str, devices: dict[DeviceId, Device]) -> DraCard:
    whole = [each for each in devices.values() if _is_whole(driver, each)]
    named = (each.attributes.get(DRIVERS[driver].product_attribute) for each in devices.values())
    product = str(found) if (found := next(filter(None, named), None)) else None
    # AMD's partitions and Intel's virtual functions divide a card evenly, in each layout.
    parts = [each for each in devices.values() if each not in whole]
    alike = Counter(each.attributes.get("partitionProfile") for each in parts)
    forms = []
    for device_id, device in devices.items():
        fraction = 1.0 if device in whole else _mig_fraction(device, product)
        fraction = fraction or 1 / alike[device.attributes.get("partitionProfile")]
        forms.append(Form(device_id, device, fraction, device in whole, _is_healthy(device)))
    memory = max((each.capacity.get("memory", 0) for each in whole), default=0) // ONE
    uuids = (
        d.parent_uuid or d.uuid for d in devices.values() if d.attributes.get("type") != "vfio"
    )
    return DraCard(driver, next(filter(None, uuids), key), product, memory or None, tuple(forms))


def _mig_fraction(device: Device, product: str | None) -> float | None:
    if device.attributes.get("type") != "mig":
        return None
    if (profile := _MIG_SLICES.match(str(device.attributes.get("profile")))) is None:
        raise ValueError(f"the MIG device {device.name} names no profile")
    card_slices = 4 if gpu_model(product or "") in _FOUR_SLICE_MODELS else 7
    return min(1.0, int(profile[1] or profile[2]) / card_slices)


def _is_healthy(device: Device) -> bool:
    is_failed = device.attributes.get("health") == "Unhealthy"
    return not is_failed and not blocking_taints(device.taints, ())
