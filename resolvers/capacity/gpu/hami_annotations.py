"""HAMi's annotations: a node's registered cards and a pod's shares of them."""

import sys
from collections.abc import Container

import msgspec

from resolvers.model.gpu import LARGEST_INT, MIB, CardShare, GpuCard

REGISTRATION = "hami.io/node-nvidia-register"
ALLOCATION = "hami.io/vgpu-devices-allocated"


class _Registered(msgspec.Struct):
    # The JSON form omits zero values, so a card with no `health` is unhealthy.
    id: str
    count: int = 0
    devmem: int = 0
    devcore: int = 0
    type: str = ""
    health: bool = False


def parse_registration(text: str) -> tuple[tuple[GpuCard, ...], str | None]:
    """The cards and their product name, from either encoding. Raises ValueError."""
    text = text.strip()
    if text.startswith("["):
        records = msgspec.json.decode(text, type=list[_Registered])
    else:
        records = [_from_fields(record.split(",")) for record in text.split(":") if record]
    cards = tuple(
        GpuCard(
            each.id,
            each.health,
            _figure(each.count),
            _figure(each.devmem) * MIB,
            _figure(each.devcore),
        )
        for each in records
    )
    return cards, next((each.type for each in records if each.type), None)


def _from_fields(fields: list[str]) -> _Registered:
    if len(fields) < 7:
        raise ValueError(f"a card has {len(fields)} fields, not 7 or 9")
    uuid, count, memory, cores, product, _numa, health = fields[:7]
    return _Registered(uuid, int(count), int(memory), int(cores), product, health == "true")


def parse_allocation(
    text: str, containers: int, init_containers: int, sidecars: Container[int] = ()
) -> tuple[CardShare, ...]:
    """A pod's shares. `sidecars` are places among the init containers. Raises ValueError."""
    slots = [
        [_share(record.split(",")) for record in container.split(":") if record]
        for container in text.removesuffix(";").split(";")
    ]
    # Newer releases list init containers first. All but sidecars end before the others start, so
    # a card that both use is held once.
    first_app = init_containers if len(slots) == containers + init_containers else 0
    lasting = [slot for place, slot in enumerate(slots) if place >= first_app or place in sidecars]
    shares = [share for slot in lasting for share in slot]
    held = {share.uuid for share in shares}
    early = {s.uuid: s for slot in slots[:first_app] for s in slot if s.uuid not in held}
    return (*shares, *early.values())


def _share(fields: list[str]) -> CardShare:
    if len(fields) < 4:
        raise ValueError(f"a share has {len(fields)} fields, not 4")
    uuid = fields[0].partition("[")[0]  # MIG mode appends the instance, as in [0-1]
    return CardShare(sys.intern(uuid), _figure(int(fields[2])) * MIB, _figure(int(fields[3])))


def _figure(value: int) -> int:
    if not 0 <= value <= LARGEST_INT:
        raise ValueError("a figure is out of range")
    return value
