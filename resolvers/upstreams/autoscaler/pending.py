"""The writes to node groups that have been sent and not yet seen, where every replica can look.

Size changes are relative. One that takes effect after the next was worked out from the old
target would add to it.
"""

import time
from collections.abc import Iterable

import msgspec

from resolvers.cache import Cache
from resolvers.cache.redis_client import WRITE_TIMEOUT

# Providers that cache their cloud's answers, as AWS's does, renew them within a minute.
IN_FLIGHT_SECONDS = 60.0
_MAX_NOTES = 20_000


class Pending(msgspec.Struct, frozen=True):
    # What the group's target will be once it has taken effect.
    target: int
    sent_at: float

    @property
    def seconds_left(self) -> float:
        return self.sent_at + IN_FLIGHT_SECONDS - time.time()


class PendingWrites:
    """By the id of a group, or of a node being deleted. Every method may raise RedisUnavailable."""

    def __init__(self, cache: Cache) -> None:
        self._store = cache.store(
            "group-writes", ttl=IN_FLIGHT_SECONDS, max_entries=_MAX_NOTES, timeout=WRITE_TIMEOUT
        )

    async def get(self, id: str) -> Pending | None:
        data = await self._store.get(id)
        pending = msgspec.json.decode(data, type=Pending) if data else None
        return pending if pending and pending.seconds_left > 0 else None

    async def begin(self, ids: Iterable[str], target: int) -> None:
        note = msgspec.json.encode(Pending(target, time.time()))
        for id in ids:
            await self._store.put(id, note)

    async def end(self, ids: Iterable[str]) -> None:
        for id in ids:
            await self._store.delete(id)
