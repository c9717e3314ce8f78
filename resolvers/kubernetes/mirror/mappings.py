"""Mappings that change one key at a time, and are frozen for each snapshot."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")
_SHARDS = 128


class Ordered(Generic[_Value]):
    """For thousands of keys. It is frozen by copying, in order of key."""

    def __init__(self) -> None:
        self._values: dict[str, _Value] = {}
        self._frozen: dict[str, _Value] | None = None
        self._in_order = True

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def get(self, key: str) -> _Value | None:
        return self._values.get(key)

    def put(self, key: str, value: _Value | None) -> None:
        """None removes the key."""
        self._frozen = None
        if value is None:
            self._values.pop(key, None)
        else:
            self._in_order &= key in self._values
            self._values[key] = value

    def freeze(self) -> Mapping[str, _Value]:
        """The same object as last time, if nothing has changed."""
        if not self._in_order:
            self._values = {key: self._values[key] for key in sorted(self._values)}
            self._in_order = True
        if self._frozen is None:
            self._frozen = self._values.copy()
        return self._frozen


class Sharded(Generic[_Value]):
    """For hundreds of thousands. Only the shards that change are copied, and there is no order."""

    def __init__(self) -> None:
        self._shards: list[dict[str, _Value]] = [{}] * _SHARDS
        # Shards that no frozen view shares.
        self._own: set[int] = set()
        self._frozen = _FrozenShards(tuple(self._shards))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._shards)

    def get(self, key: str) -> _Value | None:
        return self._shards[hash(key) % _SHARDS].get(key)

    def put(self, key: str, value: _Value | None) -> None:
        index = hash(key) % _SHARDS
        if index not in self._own:
            self._shards[index] = self._shards[index].copy()
            self._own.add(index)
        if value is None:
            self._shards[index].pop(key, None)
        else:
            self._shards[index][key] = value

    def freeze(self) -> Mapping[str, _Value]:
        if self._own:
            self._own.clear()
            self._frozen = _FrozenShards(tuple(self._shards))
        return self._frozen


class _FrozenShards(Mapping[str, _Value]):
    def __init__(self, shards: tuple[dict[str, _Value], ...]) -> None:
        self._shards = shards

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._shards)

    def __getitem__(self, key: str) -> _Value:
        return self._shards[hash(key) % _SHARDS][key]

    def values(self) -> Any:
        """An iterator: Mapping's own view would look each key up."""
        return chain.from_iterable(map(dict.values, self._shards))
