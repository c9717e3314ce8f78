"""One operation's reads of fetched data: batched, and the same each time it asks."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiodataloader import DataLoader

from resolvers.cache.cached_call import Answer, CachedCall
from resolvers.core.errors import UpstreamUnavailable
from resolvers.model.source import Source

T = TypeVar("T")


class Loaders:
    __slots__ = ("_loaders", "_note", "_values")

    def __init__(self, note: Callable[[Source], None]) -> None:
        """`note` is told of every source that was used and is not FRESH."""
        self._note = note
        self._values: dict[CachedCall[Any], dict[str, Any]] = {}
        self._loaders: dict[CachedCall[Any], DataLoader[str, Answer[Any]]] = {}

    async def load(self, call: CachedCall[T], key: str = "") -> T:
        values = self._values.setdefault(call, {})
        if key not in values:
            if seen := call.current(key):
                values[key] = seen.value
            else:
                await self._fill(call, [key])
        value: T | UpstreamUnavailable = values[key]
        if isinstance(value, UpstreamUnavailable):
            raise value.with_traceback(None)
        return value

    async def load_many(
        self, call: CachedCall[T], keys: Sequence[str]
    ) -> list[T | UpstreamUnavailable]:
        values = await self._fill(call, keys)
        return [values[key] for key in keys]

    async def _fill(self, call: CachedCall[T], keys: Sequence[str]) -> dict[str, Any]:
        """Suspends only for keys that this process cannot answer."""
        values = self._values.setdefault(call, {})
        new = [key for key in dict.fromkeys(keys) if key not in values]
        missing = []
        for key, answer in zip(new, call.peek(new), strict=True):
            if answer is None:
                missing.append(key)
            else:
                values[key] = self._unwrap(answer)
        if missing:
            # Cancelling a load would cancel everyone who waits for the same key.
            answers = await asyncio.shield(self._loader(call).load_many(missing))
            for key, loaded in zip(missing, answers, strict=True):
                if key not in values:
                    values[key] = self._unwrap(loaded)
        return values

    def _loader(self, call: CachedCall[T]) -> DataLoader[str, Answer[T]]:
        if call not in self._loaders:
            self._loaders[call] = DataLoader(call.read)
        return self._loaders[call]

    def _unwrap(self, answer: Answer[T]) -> T | UpstreamUnavailable:
        degraded = answer.degraded
        if degraded and (answer.seen or not answer.refused):
            self._note(degraded)
        if answer.seen:
            return answer.seen.value
        assert degraded, "an answer without a value says why"
        return UpstreamUnavailable(degraded.id, degraded.message)
