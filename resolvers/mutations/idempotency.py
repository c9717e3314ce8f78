"""At most one write for each caller and key.

A record is stored before the write begins and completed when it ends, under a lock on the key.
So whoever holds that lock and finds a record incomplete knows that its writer died.
"""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from resolvers.cache import Cache, RedisUnavailable, Store
from resolvers.cache.redis_client import RETRY_PAUSE
from resolvers.core.errors import FleetError
from resolvers.mutations.outcome import Code, Outcome, UserError, WriteRefused
from resolvers.mutations.request import Request
from resolvers.mutations.write import Write

_log = logging.getLogger("fleetgraph.writes")
_FORMAT = 1
_KEPT_SECONDS = 24 * 3600
_MAX_RECORDS = 200_000
_TIMEOUT = 2.0
_FIELD = ("options", "idempotencyKey")


class _Record(msgspec.Struct, frozen=True, rename="camel"):
    """Replicas of different releases read each other's: add fields, never change one."""

    format: int
    fingerprint: str
    finished: bool
    ids: tuple[str, ...] = ()
    user_errors: tuple[UserError, ...] = ()
    details: Any = None
    # A digest of the servers written to. The first release left it out.
    upstream: str | None = None


async def once(
    write: Write, request: Request, upstreams: list[str], perform: Callable[[], Awaitable[Outcome]]
) -> tuple[Outcome, bool]:
    """The outcome, and whether it is the replay of an earlier one."""
    store = _records(write.context.fleet.cache)
    key = _digest([write.context.caller.name, request.idempotency_key])
    mark = _digest([request.declaration.name, request.arguments, request.expected_revision])
    begun = _Record(_FORMAT, mark, finished=False, upstream=_digest(upstreams)[:16])
    begin = partial(store.add, key, msgspec.json.encode(begun))
    async with write.lock(f"idempotency:{key}", fleet_wide=True) as lease:
        if not await begin():
            return _replay(await store.get(key), begun), True
        try:
            async with lease.restoring(begin):
                outcome = await perform()
        except (FleetError, WriteRefused):
            if not write.touched:
                with suppress(RedisUnavailable):
                    await store.delete(key)
            raise
        record = replace(
            begun,
            finished=True,
            ids=outcome.ids,
            user_errors=outcome.user_errors,
            details=outcome.details,
        )
        if not await _complete(store, key, record):
            _log.warning("could not record the outcome of a write, and will keep trying")
            write.context.fleet.tasks.spawn(_keep_completing(store, key, record), "idempotency")
        return outcome, False


def _records(cache: Cache) -> Store:
    return cache.store("idempotency", ttl=_KEPT_SECONDS, max_entries=_MAX_RECORDS, timeout=_TIMEOUT)


async def _complete(store: Store, key: str, record: _Record) -> bool:
    try:
        await store.put(key, msgspec.json.encode(record))
    except RedisUnavailable:
        return False
    return True


async def _keep_completing(store: Store, key: str, record: _Record) -> None:
    """Redis may come back without the record. A retry then waits for its lock, and finds this."""
    ends_at = time.monotonic() + _KEPT_SECONDS
    while time.monotonic() < ends_at and not await _complete(store, key, record):  # noqa: ASYNC110
        await asyncio.sleep(RETRY_PAUSE)


def _replay(stored: bytes | None, repeat: _Record) -> Outcome:
    try:
        record = msgspec.json.decode(stored or b"", type=_Record)
    except ValueError:
        record = None
    if record is None or record.format != _FORMAT:
        message = "this key was used by another release of the gateway; read the current state"
        raise WriteRefused(Code.OUTCOME_UNKNOWN, message, *_FIELD)
    if record.fingerprint != repeat.fingerprint:
        message = "this key was used for another mutation, or with other arguments"
        raise WriteRefused(Code.CONFLICT, message, *_FIELD)
    if record.upstream not in (None, repeat.upstream):
        message = (
            "this key was used for a write to another server of the same name;"
            " use a new key, and give each deployment its own redis.prefix"
        )
        raise WriteRefused(Code.CONFLICT, message, *_FIELD)
    if not record.finished:
        message = (
            "an earlier write with this key was interrupted and may have taken effect;"
            " read the current state, and use a new key if it did not"
        )
        raise WriteRefused(Code.OUTCOME_UNKNOWN, message, *_FIELD)
    return Outcome(record.ids, record.user_errors, details=record.details)


def _digest(parts: Sequence[object]) -> str:
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
