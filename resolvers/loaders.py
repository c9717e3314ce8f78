"""One operation's reads of fetched data: batched, and the same each time it asks."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiodataloader import DataLoader

from resolvers.cache.reading import Answer, Reading
from resolvers.errors import UpstreamUnavailable
from resolvers.fleet.source import Source

T = TypeVar("T")


class Loaders:
    __slots__ = ("_loaders", "_note", "_values")

    def __init__(self, note: Callable[[Source], None]) -> None:
        """`note` is told of every source that was used and is not FRESH."""
        self._note = note
        self._values: dict[Reading[Any], dict[str, Any]] = {}
        self._loaders: dict[Reading[Any], DataLoader[str, Answer[Any]]] = {}

    async def load(self, reading: Reading[T], key: str = "") -> T:
        values = self._values.setdefault(reading, {})
        if key not in values:
            if seen := reading.current(key):
                values[key] = seen.value
            else:
                await self._fill(reading, [key])
        value: T | UpstreamUnavailable = values[key]
        if isinstance(value, UpstreamUnavailable):
            raise value.with_traceback(None)
        return value

    async def load_many(
        self, reading: Reading[T], keys: Sequence[str]
    ) -> list[T | UpstreamUnavailable]:
        values = await self._fill(reading, keys)
        return [values[key] for key in keys]

    async def _fill(self, reading: Reading[T], keys: Sequence[str]) -> dict[str, Any]:
        """Suspends only for keys that this process cannot answer."""
        values = self._values.setdefault(reading, {})
        new = [key for key in dict.fromkeys(keys) if key not in values]
        missing = []
        for key, answer in zip(new, reading.peek(new), strict=True):
            if answer is None:
                missing.append(key)
            else:
                values[key] = self._unwrap(answer)
        if missing:
            # Cancelling a load would cancel everyone who waits for the same key.
            answers = await asyncio.shield(self._loader(reading).load_many(missing))
            for key, loaded in zip(missing, answers, strict=True):
                if key not in values:
                    values[key] = self._unwrap(loaded)
        return values

    def _loader(self, reading: Reading[T]) -> DataLoader[str, Answer[T]]:
        if reading not in self._loaders:
            self._loaders[reading] = DataLoader(reading.read)
        return self._loaders[reading]

    def _unwrap(self, answer: Answer[T]) -> T | UpstreamUnavailable:
        trouble = answer.trouble
        if trouble and (answer.seen or not answer.refused):
            self._note(trouble)
        if answer.seen:
            return answer.seen.value
        assert trouble, "an answer without a value says why"
        return UpstreamUnavailable(trouble.id, trouble.message)
