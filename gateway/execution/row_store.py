"""Keeps encoded rows, within a bound in bytes."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from itertools import count
from weakref import ref

from msgspec import Raw, Struct
from prometheus_client import Gauge

from resolvers.core.time_slice import TimeSlice

# What a row was made from: for the record and for each join, an object's id or a value's JSON.
RowKey = tuple[object, ...]
# For each input of a selection's joins, a number that stands for the object that was read.
Versions = dict[Hashable, int]

# What Python takes besides the JSON: for a table, for a row, and for each part of a row's key.
_TABLE_BYTES, _ROW_BYTES, _KEY_PART_BYTES = 1300, 450, 60
_ROWS_AT_ONCE = 64

_stored_bytes = Gauge("fleetgraph_stored_row_bytes", "Memory of the encoded rows kept for reuse.")


class NewRow(Struct, gc=False):
    record_id: str
    key: RowKey
    # Those whose ids are in the key. While they live, no other object can have such an id.
    objects: tuple[object, ...]
    json: bytes


class Table:
    """One selection's rows for one scope: the latest of each record."""

    def __init__(self) -> None:
        self.rows: dict[RowKey, Raw] = {}
        self.size = _TABLE_BYTES
        # No row holds more values for each byte of its JSON.
        self.density = 0.0
        self._latest: dict[str, NewRow] = {}
        # By their records' ids, the rows that the joins were seen to give at these versions.
        self._confirmed: dict[object, Raw] = {}
        self._versions: Versions = {}

    def confirmed_at(self, versions: Versions) -> Mapping[object, Raw]:
        return self._confirmed if versions.items() <= self._versions.items() else {}

    def confirm(self, versions: Versions, keys: Iterable[RowKey]) -> None:
        if any(self._versions.get(name, new) != new for name, new in versions.items()):
            self._confirmed, self._versions = {}, {}
        if rows := {key[0]: self.rows[key] for key in keys if key in self.rows}:
            self._versions |= versions
            self._confirmed |= rows

    def put(self, row: NewRow) -> None:
        if earlier := self._latest.get(row.record_id):
            del self.rows[earlier.key]
            self._confirmed.pop(earlier.key[0], None)
            self.size -= _size(earlier)
        self._latest[row.record_id], self.rows[row.key] = row, Raw(text := row.json)
        self.size += _size(row)
        values = text.count(b",") + text.count(b"{") + text.count(b"[")
        self.density = max(self.density, values / len(text))


def _size(row: NewRow) -> int:
    text = len(row.json)
    if len(row.key) > len(row.objects):
        text += sum(len(part) for part in row.key if type(part) is bytes)
    # msgspec grows its output by half at a time, and does not give the unused end back.
    return text + text // 2 + _ROW_BYTES + _KEY_PART_BYTES * len(row.key)


_NO_TABLE = Table()


class RowStore:
    """When it is full, the table that was used longest ago is dropped whole."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tables: OrderedDict[Hashable, Table] = OrderedDict()
        self.size = 0
        # Only the latest of each, for all scopes, since one can hold all of a cluster's records.
        self._inputs: dict[Hashable, tuple[object, int]] = {}
        self._numbers = count()
        # The registry outlives an application, and must not keep its rows and their fleet.
        alive = ref(self)
        _stored_bytes.set_function(lambda: getattr(alive(), "size", 0))

    def versions_of(self, inputs: Mapping[Hashable, object]) -> Versions:
        versions = {}
        for name, value in inputs.items():
            known = self._inputs.get(name)
            if known is None or known[0] is not value:
                known = self._inputs[name] = value, next(self._numbers)
            versions[name] = known[1]
        return versions

    def table(self, name: Hashable) -> Table:
        """An empty one if there is none. Rows are added through `put`."""
        if (table := self._tables.get(name)) is None:
            return _NO_TABLE
        self._tables.move_to_end(name)
        return table

    async def put(self, name: Hashable, rows: list[NewRow], time: TimeSlice) -> None:
        """Rows that cannot all fit are not kept: they would push out every other table in vain."""
        if _TABLE_BYTES + sum(map(_size, rows)) > self._capacity:
            return
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            await time.pause()
            self._put(name, rows[start : start + _ROWS_AT_ONCE])

    def _put(self, name: Hashable, rows: list[NewRow]) -> None:
        if (table := self._tables.get(name)) is None:
            table = self._tables[name] = Table()
        else:
            self.size -= table.size
        for row in rows:
            table.put(row)
        self.size += table.size
        while self.size > self._capacity:
            self.size -= self._tables.popitem(last=False)[1].size

    def clear(self) -> None:
        self._tables.clear()
        self._inputs.clear()
        self.size = 0
