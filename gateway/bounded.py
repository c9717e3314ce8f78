"""A cache whose memory a caller cannot grow."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """Drops the least recently used entries once their weights add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def peek(self, key: K) -> V | None:
        """Changes nothing, so another thread may call it."""
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: K, value: V, weight: int = 1) -> None:
        if key in self._entries:
            self._room += self._entries.pop(key)[1]
        if weight > self._capacity:
            return
        self._entries[key] = (value, weight)
        self._room -= weight
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
