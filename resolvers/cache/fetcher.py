"""Brings entries up to date: from Redis if another replica just did, else from the upstream."""

import asyncio
import hashlib
import logging
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from prometheus_client import Counter

from resolvers.cache.breaker import is_refusal
from resolvers.cache.entry import Entry, Flight, Observation, next_turn
from resolvers.cache.link import RedisUnavailable
from resolvers.cache.shelf import Shelf
from resolvers.cache.upstream import Upstream
from resolvers.errors import UpstreamError

T = TypeVar("T")
Trip = tuple[Entry[T], Flight]

_log = logging.getLogger("fleetgraph.cache")
_fills = Counter(
    "fleetgraph_cache_fills_total",
    "Entries brought up to date, by where the value came from.",
    ["kind", "origin"],
)
_FORMAT = 1
_POLL_SECONDS = 0.02
_FAILURE_PAUSE = 2.0
# Even an upstream that asks for a longer one is FRESH within 35 s of its recovery.
_LONGEST_PAUSE = 25.0


class Fetcher(Generic[T]):
    def __init__(
        self,
        upstream: Upstream,
        name: str,
        shape: Any,
        fetch: Callable[[str], Awaitable[T]],
        *,
        ttl: float,
        isolated: bool,
    ) -> None:
        self.ttl = ttl
        self.max_age = max(upstream.surroundings.settings.max_stale, 2 * ttl)
        self._upstream, self._name, self._fetch = upstream, name, fetch
        self._shape, self._isolated = shape, isolated
        self._around = upstream.surroundings
        self._decoder = msgspec.msgpack.Decoder(Observation[shape])

    @cached_property
    def _prefix(self) -> str:
        """Holds a digest of the record's fields, so that releases which differ never mix."""
        fields = msgspec.json.encode(msgspec.json.schema(self._shape), order="sorted")
        return f"v{_FORMAT}:{hashlib.sha256(fields).hexdigest()[:8]}:{self._name}:"

    def shared_key(self, key: str) -> str:
        return self._prefix + key

    @property
    def outage(self) -> UpstreamError | None:
        return None if self._isolated else self._upstream.breaker.error

    def start(self, entries: Sequence[Entry[T]]) -> None:
        """In a task of its own, so that a caller who leaves takes nothing from the others."""
        trips = [(entry, self._take_off(entry)) for entry in entries]
        self._around.tasks.spawn(self._fill(trips))

    async def refresh(self, entry: Entry[T]) -> T:
        shelf, token = self._around.shelf, uuid.uuid4().hex
        flight = self._take_off(entry)
        try:
            if shelf:
                await shelf.seize(self.shared_key(entry.key), token)
            seen = await self._ask(entry, flight)
        except BaseException:
            await self.invalidate(entry)
            raise
        finally:
            _land(entry, flight)
        if shelf:
            self._store(entry, token, seen)
            await shelf.announce(self.shared_key(entry.key))
        return seen.value

    async def invalidate(self, entry: Entry[T]) -> None:
        entry.written_turn, entry.doubted_at = next_turn(), self._around.clock()
        self._around.on_change()
        if self._around.shelf:
            await self._around.shelf.drop(self.shared_key(entry.key))

    def _take_off(self, entry: Entry[T]) -> Flight:
        landed = asyncio.get_running_loop().create_future()
        entry.flight = Flight(next_turn(), self._around.clock(), landed)
        return entry.flight

    async def _fill(self, trips: list[Trip[T]]) -> None:
        token, waiting = uuid.uuid4().hex, trips
        try:
            async with asyncio.TaskGroup() as fetches:

                def fetch(trip: Trip[T]) -> None:
                    fetches.create_task(self._fetch_and_store(*trip, token))

                if self._around.shelf:
                    waiting = await self._share(self._around.shelf, trips, token, fetch)
                for trip in waiting:
                    fetch(trip)
        finally:
            for trip in trips:
                _land(*trip)

    async def _share(
        self, shelf: Shelf, trips: list[Trip[T]], token: str, fetch: Callable[[Trip[T]], None]
    ) -> list[Trip[T]]:
        """Takes what Redis has and fetches what nobody else is. Returns what is still missing."""
        clock = asyncio.get_running_loop().time
        give_up = clock() + self._around.settings.timeout / 2
        with suppress(RedisUnavailable):
            stored = await shelf.read(self._keys(trips))
            trips = [t for t, data in zip(trips, stored, strict=True) if not self._adopt(*t, data)]
            while trips and clock() < give_up:
                claims = await shelf.claim(self._keys(trips), token)
                claimed, trips = trips, []
                for trip, (won, data) in zip(claimed, claims, strict=True):
                    if not self._adopt(*trip, data):
                        (fetch if won else trips.append)(trip)
                    elif won:
                        shelf.settle(self.shared_key(trip[0].key), token)
                await asyncio.sleep(_POLL_SECONDS if trips else 0)
        return trips

    def _keys(self, trips: list[Trip[T]]) -> list[str]:
        return [self.shared_key(entry.key) for entry, _ in trips]

    def _adopt(self, entry: Entry[T], flight: Flight, data: bytes | None) -> bool:
        """Whether another replica's value ends this flight. An old one is better than none."""
        try:
            seen: Observation[T] = self._decoder.decode(data or b"")
        except ValueError:
            return False
        if entry.seen and seen.at < entry.seen.at:
            return False
        if abs(self._around.clock() - seen.at) >= self.ttl or seen.at < entry.doubted_at:
            if entry.seen is None:
                entry.seen = seen
            return False
        self._succeed(entry, flight, seen, "redis", answered_at=seen.at)
        _land(entry, flight)
        return True

    async def _fetch_and_store(self, entry: Entry[T], flight: Flight, token: str) -> None:
        seen = None
        try:
            # A list never queues behind hundreds of keys.
            async with self._upstream.slots if entry.key else nullcontext():
                if not (entry.key and self.outage):
                    with suppress(UpstreamError):
                        seen = await self._ask(entry, flight)
        finally:
            _land(entry, flight)
            self._store(entry, token, seen)

    def _store(self, entry: Entry[T], token: str, seen: Observation[T] | None) -> None:
        if self._around.shelf is None:
            return
        try:
            data = msgspec.msgpack.encode(seen) if seen else b""
        except (OverflowError, ValueError):
            _log.warning("%s holds a value that cannot be shared through Redis", self._name)
            data = b""
        self._around.shelf.settle(self.shared_key(entry.key), token, data, self.max_age)

    async def _ask(self, entry: Entry[T], flight: Flight) -> Observation[T]:
        asked_at = self._around.clock()
        try:
            seen = Observation(asked_at, await self._upstream.ask(self._fetch, entry.key))
        except UpstreamError as error:
            self._fail(entry, flight, error, asked_at)
            raise
        self._succeed(entry, flight, seen, "upstream", answered_at=self._around.clock())
        return seen

    def _succeed(
        self, entry: Entry[T], flight: Flight, seen: Observation[T], origin: str, answered_at: float
    ) -> None:
        _fills.labels(self._upstream.kind.value.lower(), origin).inc()
        if flight.turn < entry.seen_turn:
            return
        degraded = entry.error or self.outage or entry.age(self._around.clock()) > 2 * self.ttl
        if not self._isolated:
            self._upstream.breaker.answered(answered_at)
        if entry.error and not entry.key:
            _log.info("%s answers again", self._upstream.id)
        entry.error = None
        if entry.accept(seen, flight.turn) or degraded:
            self._around.on_change()

    def _fail(self, entry: Entry[T], flight: Flight, error: UpstreamError, asked_at: float) -> None:
        if flight.turn < entry.seen_turn:
            return
        again, now = entry.error is not None, self._around.clock()
        refused = is_refusal(entry.key, error)
        pause = self.ttl if refused else min(self._around.settings.ttl, _FAILURE_PAUSE)
        entry.error, entry.doubted_at = error, now
        entry.retry_at = now + min(max(pause, error.retry_after or 0), _LONGEST_PAUSE)
        if not self._isolated and not refused:
            self._upstream.breaker.failed(error, asked_at=asked_at, now=now, again=again)
        self._upstream.on_failure()
        if not again:
            level = logging.DEBUG if entry.key else logging.WARNING
            _log.log(level, "%s is failing: %s", self._upstream.id, error)
            self._around.on_change()


def _land(entry: Entry[T], flight: Flight) -> None:
    if entry.flight is flight:
        entry.flight = None
    if not flight.landed.done():
        flight.landed.set_result(None)
