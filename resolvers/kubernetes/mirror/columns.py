"""Records packed column by column, so that what they share is stored and restored once."""

import zlib
from collections.abc import Sequence
from sys import intern
from typing import Any, Generic, cast

import msgspec
from msgspec.structs import astuple

from resolvers.kubernetes.kinds.kind import Record

# No two records agree in these, so looking for equal values would only cost time.
_UNSHARED = frozenset({"id", "name", "uid", "created_at"})


class _Column(msgspec.Struct, array_like=True):
    distinct: list[msgspec.Raw]
    # For each record, its place in `distinct`.
    places: list[int]


def pack(records: Sequence[Any]) -> bytes:
    """At least one record, all of one type."""
    columns = zip(
        records[0].__struct_fields__, zip(*map(astuple, records), strict=True), strict=True
    )
    packed = [values if name in _UNSHARED else _without_repeats(values) for name, values in columns]
    # JSON, since quantities in billionths outgrow the 64 bits of MessagePack.
    return zlib.compress(msgspec.json.encode(packed), 1)


def _without_repeats(values: tuple[Any, ...]) -> tuple[list[Any], list[int]]:
    identities = list(map(id, values))
    distinct = dict(zip(identities, values, strict=True))
    places = {identity: place for place, identity in enumerate(distinct)}
    return list(distinct.values()), list(map(places.__getitem__, identities))


class Unpacker(Generic[Record]):
    """Equal values are one object, across everything that it unpacks."""

    def __init__(self, record_type: type[Record]) -> None:
        self._type: Any = record_type
        self._fields = msgspec.structs.fields(cast(Any, record_type))
        self._known: dict[str, dict[bytes, Any]] = {field.name: {} for field in self._fields}

    def unpack(self, data: bytes) -> list[Record]:
        """Raises ValueError."""
        packed = msgspec.json.decode(zlib.decompress(data), type=list[msgspec.Raw])
        columns = [self._column(*pair) for pair in zip(self._fields, packed, strict=True)]
        names = self._type.__struct_fields__
        if self._type.__match_args__ == names:  # It takes them by position, which is faster.
            return list(map(self._type, *columns))
        rows = zip(*columns, strict=True)
        return [self._type(**dict(zip(names, row, strict=True))) for row in rows]

    def _column(self, field: msgspec.structs.FieldInfo, data: msgspec.Raw) -> list[Any]:
        shape: Any = field.type
        if field.name in _UNSHARED:
            return msgspec.json.decode(data, type=list[shape])
        column, known = msgspec.json.decode(data, type=_Column), self._known[field.name]
        decode, encoded = msgspec.json.Decoder(shape).decode, list(map(bytes, column.distinct))
        for each in encoded:
            if each not in known:
                known[each] = _interned(decode(each))
        distinct = list(map(known.__getitem__, encoded))
        return list(map(distinct.__getitem__, column.places))


def _interned(value: Any) -> Any:
    """As the decoders do: labels that differ in one pair still share all their other text."""
    if type(value) is dict:
        return {intern(key): _interned(each) for key, each in value.items()}
    return intern(value) if type(value) is str else value
