"""HAMi's annotations: a node's registered cards and a pod's shares of them."""

import re
import sys
from collections.abc import Container, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from resolvers.capacity.gpu.hami_mig import default_profiles
from resolvers.model.gpu import LARGEST_INT, MIB, CardShare, GpuCard, MigProfile
from resolvers.model.gpu_models import gpu_model, hardware_of, is_about, nominal_gibibytes

REGISTRATION = "hami.io/node-nvidia-register"
# Early releases. Their pods are charged by their requests.
OLD_REGISTRATION = "4pd.io/node-nvidia-register"
ALLOCATION = "hami.io/vgpu-devices-allocated"
AMD_REGISTRATION = "hami.io/node-amd-register"
AMD_ALLOCATION = "hami.io/amd-devices-allocated"
MIG_ALLOCATION = "hami.io/vgpu-mig-allocations"
CORDON = "hami.io/device-cordon"

_Figure = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_INT)]
# Up to 2.9, a share of a MIG card names its geometry and its instance, as in GPU-a[1-0].
_GEOMETRY = re.compile(r"\[([0-9])-")
# For a pod whose shares have all ended. With none, it would be charged by its requests.
_ENDED = CardShare("", 0, 0)


class _Placement(msgspec.Struct):
    start: Annotated[int, msgspec.Meta(ge=0, le=15)] = 0
    size: Annotated[int, msgspec.Meta(ge=1, le=16)] = 1

    @property
    def slices(self) -> int:
        return ((1 << self.size) - 1) << self.start


class _Profile(msgspec.Struct):
    name: str
    memory: _Figure = msgspec.field(name="memoryMB")
    core: _Figure = 0
    placements: list[_Placement] | None = None


class _Registered(msgspec.Struct):
    # The JSON form omits zero values, so a card with no `health` is unhealthy.
    id: str
    count: int = 0
    devmem: int = 0
    devcore: int = 0
    type: str = ""
    health: bool = False
    mode: str = ""
    profiles: list[_Profile] | None = msgspec.field(default=None, name="migProfiles")


class _Instance(msgspec.Struct, rename="camel"):
    placement: _Placement
    container_index: int = 0
    device_index: int = 0


def parse_registration(text: str, *, cores_are_percent: bool = True) -> tuple[GpuCard, ...]:
    """From either encoding, in the order of their ids. Raises ValueError."""
    text = text.strip()
    if text.startswith("["):
        records = msgspec.json.decode(text, type=list[_Registered])
    else:
        records = [_from_fields(record.split(",")) for record in text.split(":") if record]
    if len({each.id for each in records}) < len(records):
        raise ValueError("a card is listed twice")
    return tuple(_card(each, cores_are_percent) for each in sorted(records, key=lambda r: r.id))


def _from_fields(fields: list[str]) -> _Registered:
    if len(fields) < 7:
        raise ValueError(f"a card has {len(fields)} fields, not 7 or 9")
    uuid, count, memory, cores, product, _numa, health = fields[:7]
    mode = fields[8] if len(fields) > 8 else ""
    return _Registered(uuid, int(count), int(memory), int(cores), product, health == "true", mode)


def _card(record: _Registered, cores_are_percent: bool) -> GpuCard:
    memory, cores = _figure(record.devmem) * MIB, _figure(record.devcore)
    own = _own_memory(record.type, memory, oversubscribed=cores_are_percent and cores > 100)
    card = GpuCard(
        record.id,
        record.health,
        _figure(record.count),
        memory,
        cores,
        model=gpu_model(record.type) if record.type else None,
        product=record.type or None,
        memory=own,
    )
    if record.mode != "mig":
        return card
    profiles = tuple(map(_profile, sorted(record.profiles or (), key=lambda p: (p.memory, p.core))))
    if not (profiles := profiles or default_profiles(record.type, own)):
        raise ValueError(f"the MIG profiles of {record.type[:80]!r} are unknown")
    # Scaling does not make instances larger.
    unscaled = min(memory, own or memory)
    return replace(card, memory_total=unscaled, core_percent_total=100, mig_profiles=profiles)


def _own_memory(product: str, registered: int, *, oversubscribed: bool) -> int | None:
    """HAMi registers memory times a scaling factor, and does not publish the factor."""
    nominal = nominal_gibibytes(product)
    sizes = [nominal] if nominal else [each.gibibytes for each in hardware_of(product)]
    if not sizes:
        return None if oversubscribed else registered or None
    if registered <= min(sizes) * 2**30 or any(is_about(registered, size) for size in sizes):
        return registered or None
    return nominal and nominal * 2**30


def _profile(wire: _Profile) -> MigProfile:
    # HAMi fills a card from its far end with these two sizes, and from its start with the others.
    places = [each.slices for each in wire.placements or ()]
    ordered = sorted(places, reverse=wire.name.startswith(("1g.", "3g.")))
    return MigProfile(wire.memory * MIB, wire.core, placements=tuple(ordered))


def parse_allocation(
    text: str,
    containers: int,
    init_containers: int,
    sidecars: Container[int] = (),
    *,
    initialised: bool = False,
    instances: str | None = None,
) -> tuple[CardShare, ...]:
    """A pod's shares. `sidecars` are places among the init containers. Raises ValueError."""
    slots = [
        [_share(record.split(",")) for record in container.split(":") if record]
        for container in text.removesuffix(";").split(";")
    ]
    for each in msgspec.json.decode(instances or "[]", type=list[_Instance]):
        container, device = each.container_index, each.device_index
        if not (0 <= container < len(slots) and 0 <= device < len(slots[container])):
            raise ValueError("a MIG instance belongs to no share")
        slots[container][device] = replace(slots[container][device], mig=each.placement.slices)
    # Newer releases list init containers first.
    first_app = init_containers if len(slots) == containers + init_containers else 0
    lasting: list[CardShare] = []
    early: list[CardShare] = []
    for place, slot in enumerate(slots):
        (lasting if place >= first_app or place in sidecars else early).extend(slot)
    if initialised and early and not lasting:
        return (_ENDED,)
    return tuple(lasting if initialised else _with_peaks(lasting, early))


def _with_peaks(shares: list[CardShare], early: Sequence[CardShare]) -> list[CardShare]:
    """Init containers run one by one before the others, so a card holds the larger of the two."""
    for peak in early:
        places = [place for place, share in enumerate(shares) if share.uuid == peak.uuid]
        if not places:
            shares.append(peak)
            continue
        memory = peak.memory - sum(shares[place].memory for place in places)
        cores = peak.core_percent - sum(shares[place].core_percent for place in places)
        first = shares[places[0]]
        shares[places[0]] = replace(
            first,
            memory=first.memory + max(0, memory),
            core_percent=first.core_percent + max(0, cores),
        )
    return shares


def _share(fields: list[str]) -> CardShare:
    if len(fields) < 4:
        raise ValueError(f"a share has {len(fields)} fields, not 4")
    uuid, has_instance, _ = fields[0].partition("[")
    geometry = _GEOMETRY.search(fields[0]) if has_instance else None
    memory, cores = _figure(int(fields[2])) * MIB, _figure(int(fields[3]))
    return CardShare(sys.intern(uuid), memory, cores, mig=int(geometry[1]) if geometry else 0)


def _figure(value: int) -> int:
    if not 0 <= value <= LARGEST_INT:
        raise ValueError("a figure is out of range")
    return value
