"""A large mapping that can be frozen often, by copying only the parts that change."""

from collections.abc import Iterator
from itertools import chain
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_SHARDS = 128


class Frozen(Generic[_Value]):
    def __init__(self, shards: tuple[dict[str, _Value], ...]) -> None:
        self._shards = shards

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    def get(self, key: str, default: _Value | None = None) -> _Value | None:
        return self._shards[hash(key) % _SHARDS].get(key, default)

    def values(self) -> Iterator[_Value]:
        return chain.from_iterable(map(dict.values, self._shards))

    def slices(self, size: int) -> Iterator[list[_Value]]:
        """All values, about `size` at a time, for work that has to pause now and then."""
        values: list[_Value] = []
        for shard in self._shards:
            values += shard.values()
            if len(values) >= size:
                yield values
                values = []
        yield values


class Sharded(Generic[_Value]):
    def __init__(self) -> None:
        self._shards: list[dict[str, _Value]] = [{}] * _SHARDS
        # Shards that no frozen view shares.
        self._own: set[int] = set()
        self._frozen = Frozen(tuple(self._shards))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._shards)

    def get(self, key: str) -> _Value | None:
        return self._shards[hash(key) % _SHARDS].get(key)

    def put(self, key: str, value: _Value | None) -> None:
        """None removes the key."""
        index = hash(key) % _SHARDS
        if index not in self._own:
            self._shards[index] = self._shards[index].copy()
            self._own.add(index)
        if value is None:
            self._shards[index].pop(key, None)
        else:
            self._shards[index][key] = value

    def freeze(self) -> Frozen[_Value]:
        """The same object as last time, if nothing has changed."""
        if self._own:
            self._own.clear()
            self._frozen = Frozen(tuple(self._shards))
        return self._frozen
