"""What the attributes of NVIDIA's, AMD's and Intel's DRA drivers say of one device."""

import re
from functools import lru_cache
from typing import NamedTuple

from resolvers.model.devices import Device
from resolvers.model.gpu import is_gpu_resource
from resolvers.model.gpu_models import mig_slices
from resolvers.model.metadata import blocking_taints


class Driver(NamedTuple):
    # The vendor's prefix in device plugins' resources.
    vendor: str
    # Values of the attribute `type`: of a card, of a part of one, and of a PCI function that may
    # be either.
    whole_types: tuple[str, ...]
    partition_types: tuple[str, ...]
    function_types: tuple[str, ...] = ()
    product_attribute: str = "productName"
    # Intel's "A40/A50" must not be taken for NVIDIA's A40.
    has_known_models: bool = True


DRIVERS = {
    "gpu.nvidia.com": Driver("nvidia.com/", ("gpu", "vfio"), ("mig",)),
    "gpu.amd.com": Driver("amd.com/", ("amdgpu",), ("amdgpu-partition",), ("vfio",)),
    "gpu.intel.com": Driver("gpu.intel.com/", ("gpu",), (), ("vf",), "model", False),
}
_OTHER_ACCELERATORS = re.compile(r"\b(gaudi|habana|[nt]pu|neuron|ascend|mlu|accelerators?)\b")
_ADDRESSES = ("parentPciAddr", "resource.kubernetes.io/pciBusID", "pciAddr", "pciAddress")
# AMD names a counter set after the card whose functions draw from it.
_CARD_COUNTERS = re.compile(r"pf-(\w{4})-(\w\w)-(\w\w)-(\w)-counter-set")
_FUNCTIONS_BY_PROFILE = {"spx": 1, "dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}
_MIG_SLICES = re.compile(r"(?:([1-9])c\.)?([1-9])g\.")


@lru_cache(maxsize=256)
def is_accelerator_driver(driver: str) -> bool:
    return is_gpu_resource(driver) or _OTHER_ACCELERATORS.search(driver) is not None


def is_partition(driver: str, device: Device) -> bool:
    """Raises ValueError for a type that we do not know."""
    kind, known = device.attributes.get("type"), DRIVERS[driver]
    if kind is None or kind in known.whole_types or kind in known.function_types:
        return False
    if kind in known.partition_types:
        return True
    raise ValueError(f"{driver} publishes devices of the unknown type {str(kind)[:40]!r}")


def is_passthrough(device: Device) -> bool:
    return device.attributes.get("type") == "vfio"


def is_mig(device: Device) -> bool:
    return device.attributes.get("type") == "mig"


def address_of(device: Device) -> str | None:
    """Its PCI function's, which a partition shares."""
    found = next(filter(None, map(device.attributes.get, _ADDRESSES)), None)
    return str(found).lower() if found else None


def physical_address(device: Device) -> str | None:
    """Its card's, where its counters name that."""
    found = device.counters and _CARD_COUNTERS.fullmatch(device.counters[0][0])
    return "{}:{}:{}.{}".format(*found.groups()) if found else None


def is_virtual_function(device: Device) -> bool:
    if device.attributes.get("type") == "vf" or device.attributes.get("isVF") is True:
        return True
    return (card := physical_address(device)) is not None and address_of(device) not in (card, None)


def functions_on_card(device: Device) -> int | None:
    """How many virtual functions its card is divided into, where the driver says so."""
    profile = device.attributes.get("partitionProfile") if is_passthrough(device) else None
    return _FUNCTIONS_BY_PROFILE.get(str(profile))


def holds_all_partitions(device: Device) -> bool:
    """In AMD's automatic mode one device is a whole layout, and claims take shares of it."""
    return "partitions" in device.capacity


def product_of(driver: str, device: Device) -> str | None:
    name = str(device.attributes.get(DRIVERS[driver].product_attribute, ""))
    # For passthrough it is from the PCI database, with the chip first: GH100 [H100 SXM5 80GB].
    name = name.partition("[")[2].removesuffix("]") or name
    return None if name in ("", "Unknown") else name


def mig_fraction(device: Device, product: str | None) -> float:
    """Raises ValueError."""
    if (profile := _MIG_SLICES.match(str(device.attributes.get("profile")))) is None:
        raise ValueError(f"the MIG device {device.name} names no profile")
    return min(1.0, int(profile[1] or profile[2]) / mig_slices(product or ""))


def is_healthy(device: Device) -> bool:
    """Intel's driver also says so in an attribute, for clusters that drop device taints."""
    is_failed = device.attributes.get("health") == "Unhealthy"
    return not is_failed and not (device.taints and blocking_taints(device.taints, ()))
