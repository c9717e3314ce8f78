"""The write to each node group that has been sent and not yet seen, where every replica can look.

Size changes are relative. One that lands late, after the next was worked out from the old target,
would add to it.
"""

import time

import msgspec

from resolvers.cache import Cache
from resolvers.cache.link import WRITE_PATIENCE

# Providers that cache their cloud's answers, as AWS's does, renew them within a minute.
IN_FLIGHT_SECONDS = 60.0
_MAX_GROUPS = 10_000


class Pending(msgspec.Struct, frozen=True):
    # What the group's target will be once it has landed.
    target: int
    sent_at: float

    @property
    def seconds_left(self) -> float:
        return self.sent_at + IN_FLIGHT_SECONDS - time.time()


class PendingWrites:
    """Every method may raise RedisUnavailable."""

    def __init__(self, source_id: str, cache: Cache) -> None:
        self._source_id = source_id
        self._store = cache.store(
            "group-writes", ttl=IN_FLIGHT_SECONDS, max_entries=_MAX_GROUPS, timeout=WRITE_PATIENCE
        )

    async def get(self, group_name: str) -> Pending | None:
        data = await self._store.get(self._key(group_name))
        return msgspec.json.decode(data, type=Pending) if data else None

    async def begin(self, group_name: str, target: int) -> None:
        pending = Pending(target, time.time())
        await self._store.put(self._key(group_name), msgspec.json.encode(pending))

    async def end(self, group_name: str) -> None:
        await self._store.delete(self._key(group_name))

    def _key(self, group_name: str) -> str:
        return f"{self._source_id}/{group_name}"
