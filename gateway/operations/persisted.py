"""Automatic persisted queries: a client sends a hash, and the text only when we lack it."""

import re
from contextlib import suppress
from hashlib import sha256

from graphql import GraphQLError

from gateway.bounded import BoundedCache
from gateway.operations.errors import RequestError, coded
from resolvers.cache import Cache, RedisUnavailable
from resolvers.core.errors import BadUserInput

_HASH = re.compile(r"[0-9a-fA-F]{64}")
_TTL = 24 * 3600
# At most 32 MB. A query that is dropped, or too long to keep, costs its client one more trip.
MOST_QUERIES = 1_000
_LONGEST_QUERY = 32 * 1024


class PersistedQueries:
    def __init__(self, cache: Cache) -> None:
        self._known: BoundedCache[str, str] = BoundedCache(MOST_QUERIES)
        store = cache.store("queries", ttl=_TTL, max_entries=MOST_QUERIES)
        self._shared = store if cache.shared else None

    async def resolve(self, extension: object, text: str | None) -> str:
        wanted = _hash_in(extension)
        if text:
            if _hash(text.encode()) != wanted:
                raise RequestError.of(BadUserInput("sha256Hash is not the hash of the query."), 400)
            return text
        if found := self._known.get(wanted) or await self._fetch(wanted):
            return found
        # Clients match this message, and some read it only from a 200.
        missing = GraphQLError("PersistedQueryNotFound")
        raise RequestError([coded(missing, {"code": "PERSISTED_QUERY_NOT_FOUND"})], 200)

    async def remember(self, text: str) -> None:
        encoded = text.encode()
        if len(encoded) > _LONGEST_QUERY:
            return
        self._known.put(_hash(encoded), text)
        if self._shared is not None:
            with suppress(RedisUnavailable):
                await self._shared.put(_hash(encoded), encoded)

    async def _fetch(self, wanted: str) -> str | None:
        with suppress(RedisUnavailable):
            stored = None if self._shared is None else await self._shared.get(wanted)
            # Checked again, so that whoever can write to Redis cannot choose what a caller runs.
            if stored is not None and _hash(stored) == wanted:
                self._known.put(wanted, stored.decode())
                return stored.decode()
        return None


def _hash(encoded: bytes) -> str:
    return sha256(encoded).hexdigest()


def _hash_in(extension: object) -> str:
    given = extension if isinstance(extension, dict) else {}
    digest = given.get("sha256Hash")
    if given.get("version") != 1 or not isinstance(digest, str) or not _HASH.fullmatch(digest):
        problem = "extensions.persistedQuery needs version 1 and a hexadecimal sha256Hash."
        raise RequestError.of(BadUserInput(problem), 400)
    return digest.lower()
