"""At most one write for each caller and key.

A record is stored before the write begins and completed when it ends, under a lock on the key.
So whoever holds that lock and finds a record incomplete knows that its writer died.
"""

import hashlib
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from resolvers.cache import Cache, RedisUnavailable, Store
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


async def once(
    write: Write, request: Request, perform: Callable[[], Awaitable[Outcome]]
) -> tuple[Outcome, bool]:
    """The outcome, and whether it is the replay of an earlier one."""
    cache = write.context.fleet.cache
    store = _records(cache)
    key = _digest([write.context.caller.name, request.idempotency_key])
    mark = _digest([request.declaration.name, request.arguments, request.expected_revision])
    async with cache.lock(f"idempotency:{key}"):
        if not await store.add(key, msgspec.json.encode(_Record(_FORMAT, mark, finished=False))):
            return _replay(await store.get(key), mark), True
        try:
            outcome = await perform()
        except (FleetError, WriteRefused):
            if not write.touched:
                with suppress(RedisUnavailable):
                    await store.delete(key)
            raise
        record = _Record(_FORMAT, mark, True, outcome.ids, outcome.user_errors, outcome.details)
        await _complete(store, key, record)
        return outcome, False


def _records(cache: Cache) -> Store:
    return cache.store("idempotency", ttl=_KEPT_SECONDS, max_entries=_MAX_RECORDS, timeout=_TIMEOUT)


async def _complete(store: Store, key: str, record: _Record) -> None:
    try:
        await store.put(key, msgspec.json.encode(record))
    except RedisUnavailable:
        _log.warning("could not record the outcome of a write; a retry will be OUTCOME_UNKNOWN")


def _replay(stored: bytes | None, fingerprint: str) -> Outcome:
    try:
        record = msgspec.json.decode(stored or b"", type=_Record)
    except ValueError:
        record = None
    if record is None or record.format != _FORMAT:
        message = "this key was used by another release of the gateway; read the current state"
        raise WriteRefused(Code.OUTCOME_UNKNOWN, message, *_FIELD)
    if record.fingerprint != fingerprint:
        message = "this key was used for another mutation, or with other arguments"
        raise WriteRefused(Code.CONFLICT, message, *_FIELD)
    if not record.finished:
        message = (
            "an earlier write with this key was interrupted and may have taken effect;"
            " read the current state, and use a new key if it did not"
        )
        raise WriteRefused(Code.OUTCOME_UNKNOWN, message, *_FIELD)
    return Outcome(record.ids, record.user_errors, details=record.details)


def _digest(parts: list[object]) -> str:
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
