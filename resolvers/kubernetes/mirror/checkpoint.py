"""One table's copy in Redis, from which a replica starts when the API server is slow or down."""

import asyncio
import hashlib
import logging
import zlib
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

import msgspec

from resolvers.cache import Cache, RedisUnavailable
from resolvers.core.batches import in_batches
from resolvers.core.tasks import report_failure
from resolvers.kubernetes.mirror.columns import Unpacker, pack
from resolvers.kubernetes.mirror.table import Listing, Table

log = logging.getLogger("fleetgraph.kubernetes")

# Of the envelope and the packing. A change to the records' fields changes the key by itself.
_FORMAT = 2
# The first list waits for the checkpoint, so a frozen Redis must not hold it up for long.
_READ_SECONDS, _WRITE_SECONDS = 2.0, 10.0
# One for each kind in each cluster.
_MAX_ENTRIES = 20_000
_CHECKSUM_BYTES = 4
# Records packed without a pause. Those of a large kind are small.
_SLICE, _LARGE_SLICE = 200, 1000


class _Saved(msgspec.Struct):
    release: str
    version: str | None
    observed_at: float
    absent: bool
    malformed: dict[str, str]
    slices: list[bytes]
    # When the last list began. Earlier releases do not say, so theirs are listed again.
    listed_at: float | None = None


class Checkpoint:
    def __init__(self, table: Table[Any], server: str, shared: Cache, interval: float) -> None:
        self._table, self._interval = table, interval
        server_digest = hashlib.sha256(server.encode()).hexdigest()[:16]
        # Kinds of different groups may have the same plural.
        parts = (table.cluster_id, server_digest, table.kind.group, table.kind.plural)
        place = ":".join(filter(None, parts))
        self._key = f"v{_FORMAT}:{_shape_digest(table.kind.record_type)}:{place}"
        ttl, bound = max(shared.settings.max_stale, 2 * interval), _MAX_ENTRIES
        self._reads = shared.store("checkpoint", ttl=ttl, max_entries=bound, timeout=_READ_SECONDS)
        self._writes = shared.store(
            "checkpoint", ttl=ttl, max_entries=bound, timeout=_WRITE_SECONDS
        )
        # A little short, so that a lone replica finds its last turn over.
        self._turns = shared.store("checkpoint-turn", ttl=0.9 * interval, max_entries=bound)

    async def restore(self) -> None:
        """Does nothing if there is no checkpoint, or none that can be read."""
        table = self._table
        try:
            if (data := await self._reads.get(self._key)) is None:
                return
            saved = msgspec.msgpack.decode(_checked(data), type=_Saved)
            listing = await self._unpack(saved)
        except RedisUnavailable:
            return
        except Exception as error:
            log.warning("ignored the checkpoint of %s: %s", self._name, error)
            return
        # Another release may read the same objects differently: serve its records, and list.
        version = saved.version if saved.release == _release() else None
        await table.restore(listing, version, saved.absent, saved.listed_at)
        log.info("restored %d %s from a checkpoint", len(listing.records), self._name)

    async def keep_saving(self) -> None:
        """Only current data is saved, so a replica that is cut off never overwrites better."""
        while True:
            if not self._table.is_current:
                await asyncio.sleep(min(self._interval, 1.0))
                continue
            try:
                with suppress(RedisUnavailable):
                    if await self._turns.add(self._key, b""):
                        await self._save()
            except Exception as error:  # The mirror does not need it, and so goes on.
                report_failure("checkpoint", error)
            await asyncio.sleep(self._interval)

    @property
    def _name(self) -> str:
        return f"{self._table.kind.plural} of {self._table.cluster_id}"

    async def _save(self) -> None:
        table, records = self._table, await self._table.capture()
        if not table.is_current or table.observed_at is None:
            return
        malformed = dict(table.malformed)
        saved = _Saved(_release(), table.version, table.observed_at, table.absent, malformed, [])
        saved.listed_at = table.listed_at
        for batch in in_batches(records, _LARGE_SLICE if table.kind.large else _SLICE):
            saved.slices.append(pack(batch))
            await asyncio.sleep(0)
        body = msgspec.msgpack.encode(saved)
        await self._writes.put(self._key, _checksum(body) + body)

    async def _unpack(self, saved: _Saved) -> Listing[Any]:
        kind, listing = self._table.kind, Listing(self._table)
        listing.started_at, listing.malformed = saved.observed_at, saved.malformed
        unpacker = Unpacker(kind.record_type)
        for data in saved.slices:
            records = unpacker.unpack(data)
            listing.records.update(zip(map(kind.key_of, records), records, strict=True))
            await asyncio.sleep(0)
        return listing


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def _checked(data: bytes) -> bytes:
    body = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(body):
        raise ValueError("it is damaged")
    return body


def _shape_digest(record_type: type) -> str:
    """Covers every nested type, and the order of the fields."""
    return hashlib.sha256(msgspec.json.encode(msgspec.json.schema(record_type))).hexdigest()[:8]


@cache
def _release() -> str:
    try:
        return metadata.version("fleetgraph")
    except metadata.PackageNotFoundError:
        return ""
