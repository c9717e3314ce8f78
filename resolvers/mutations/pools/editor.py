"""Carries out changes to one cluster's pools: note it, send it, read back, undo what is half done.

What the backend answers is only a hint. It reports success for writes that stored nothing and
failure for writes that stored a part, so the list that is read back decides.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from resolvers.cache import RedisUnavailable
from resolvers.core.errors import UpstreamError
from resolvers.model.pool import Pool, PoolList
from resolvers.mutations import Code, Write, WriteRefused
from resolvers.mutations.pools.steps import Call, PoolStep
from resolvers.upstreams.pools.api import Rejected, Unanswered
from resolvers.upstreams.pools.backend import PoolBackend
from resolvers.upstreams.pools.change import Change, Contents, Stage

_log = logging.getLogger("fleetgraph.pools")
# Between attempts to read back. Together they outlast the backend's 1 s deadline for a call.
_READ_PAUSES = (0.05, 0.15, 0.3, 0.6)
_UNDO_PAUSES = (0, 0.1, 0.4)


class Undone(WriteRefused):
    """The write failed, and the pool is known to be as it was."""


@asynccontextmanager
async def editing(write: Write, backend: PoolBackend) -> AsyncIterator["PoolEditor"]:
    """One lock for all of a cluster's pools: names are unique among them, and a move spans two."""
    editor = PoolEditor(write, backend)
    try:
        async with write.lock("pools"):
            await editor.load()
            yield editor
    finally:
        # Also after a write that found nothing to do: its payload must not show an older list.
        if editor.used and not write.dry_run:
            await backend.show_changes(editor.used)


class PoolEditor:
    def __init__(self, write: Write, backend: PoolBackend) -> None:
        self._write, self._journal, self._api = write, backend.journal, backend.api
        self.pools = PoolList()
        # The numbers of the pools that were looked up or written.
        self.used: set[int] = set()
        self._obstacles: dict[str | None, tuple[Code, str]] = {}

    async def load(self) -> None:
        if self._write.dry_run:  # which holds no lock, so other writes may be under way
            self.pools = await self._journal.masking(self._api.list_pools)
            return
        unfinished = await self._journal.unfinished()
        self.pools = await self._api.list_pools()
        for change in unfinished:
            await self._recover(change)

    def find(self, pool_id: str, field: str) -> Pool:
        if (pool := self.pools.by_id.get(pool_id)) is None:
            raise WriteRefused(Code.NOT_FOUND, f"there is no pool {pool_id[:300]!r}", field)
        self.used.add(pool.number)
        if obstacle := self._obstacles.get(pool_id):
            raise WriteRefused(*obstacle, field)
        return pool

    async def apply(self, step: PoolStep) -> Pool | None:
        """The pool as it was read back. Raises WriteRefused unless that is as the step meant it."""
        if self._write.dry_run or not step.calls:
            return step.before
        change = Change(step.before, step.after)
        await self._journal.record(change)
        stage = Stage.UNANSWERED
        try:
            failure = await self._send(step.calls)
            may_still_apply = isinstance(failure, Unanswered)
            stage = Stage.UNANSWERED if may_still_apply else Stage.UNVERIFIED
            if failure and not self._write.touched:
                stage = Stage.ENDED
                raise failure
            if isinstance(failure, Rejected) and failure.name_taken:
                stage = Stage.ENDED  # the pool of that name is someone else's
                raise Undone(Code.ALREADY_EXISTS, str(failure), "name")
            await self._read_back(until_done=change if may_still_apply else None)
            if change.is_done(pool := self._subject(change)):
                stage = Stage.ENDED
                return pool
            stage, refusal = await self._give_up(change, failure)
            raise refusal
        finally:
            with suppress(RedisUnavailable):  # the next write will find out how it ended
                await self._journal.record(replace(change, stage=stage))

    async def _send(self, calls: Sequence[Call]) -> UpstreamError | None:
        try:
            for call in calls:
                with self._write.sending():
                    await call()
        except UpstreamError as error:
            return error
        return None

    async def _read_back(self, until_done: Change | None = None) -> None:
        for pause in _READ_PAUSES:
            with suppress(UpstreamError):
                self.pools = await self._api.list_pools()
                if until_done is None or until_done.is_done(self._subject(until_done)):
                    return
            await asyncio.sleep(pause)
        self.pools = await self._api.list_pools()

    def _subject(self, change: Change) -> Pool | None:
        if pool := change.subject(self.pools) or change.before:
            self.used.add(pool.number)
        return change.subject(self.pools)

    async def _give_up(
        self, change: Change, failure: UpstreamError | None
    ) -> tuple[Stage, WriteRefused]:
        cause = str(failure or "the backend reported success, but did not store the change")
        pool = self._subject(change)
        if change.is_untouched(pool):
            state = "nothing has changed"
        elif not change.is_half_done(pool):
            message = "the pool was changed outside the gateway during this write; read it again"
            return Stage.ENDED, WriteRefused(Code.CONFLICT, message)
        elif await self._undo(change):
            state = _undone(change)
        else:
            damage = _damage(change, self._subject(change))
            return Stage.UNVERIFIED, WriteRefused(Code.UPSTREAM_REJECTED, f"{cause}; {damage}")
        if isinstance(failure, Unanswered):
            message = f"{cause}; {state}, but the call may yet take effect"
            return Stage.UNANSWERED, WriteRefused(Code.OUTCOME_UNKNOWN, message)
        return Stage.ENDED, Undone(Code.UPSTREAM_REJECTED, f"{cause}; {state}")

    async def _undo(self, change: Change) -> bool:
        was = change.before
        for pause in _UNDO_PAUSES:
            pool = self._subject(change)
            # An update would drop the hidden members, which is worse than what it would repair.
            if pool is None or pool.hidden_count:
                return False
            await asyncio.sleep(pause)
            with suppress(UpstreamError):
                await (
                    self._api.update(was, was.name, was.listed) if was else self._api.delete(pool)
                )
            await self._read_back()
            if _is_restored(was, self._subject(change)):
                return True
        return False

    async def _recover(self, change: Change) -> None:
        """Deals with a write whose end nobody saw, as when its replica was killed."""
        pool = change.subject(self.pools)
        if change.before and change.has_emptied(pool):
            _log.warning("an unfinished write left %r empty; restoring it", change.pool_id)
            if not await self._undo(change):
                message = "an earlier write emptied it, and the backend refuses its members still"
                self._obstacles[change.pool_id] = (Code.UPSTREAM_REJECTED, message)
                return
        elif pool and not change.is_done(pool) and (seconds := change.seconds_in_flight) > 0:
            message = (
                "an earlier write to it got no answer, and could still overwrite this one;"
                f" try again in {math.ceil(seconds)} s"
            )
            self._obstacles[change.pool_id] = (Code.CONFLICT, message)
            return
        await self._journal.record(replace(change, stage=Stage.ENDED))


def _is_restored(was: Pool | None, pool: Pool | None) -> bool:
    if was is None or pool is None:
        return was is pool
    return Contents(was.name, frozenset(was.listed)).held_by(pool)


def _undone(change: Change) -> str:
    if change.before is None:
        return "the empty pool that it left was deleted"
    if hidden := change.before.hidden_count:
        return f"the listed members were restored, but not the {hidden} that it did not list"
    return "the pool was restored"


def _damage(change: Change, pool: Pool | None) -> str:
    if pool is None:
        return "the pool is gone"
    if change.before is None:
        return f"it left {pool.id} behind, empty, and would not delete it"
    lost = sorted(set(change.before.member_names) - set(pool.member_names))
    later = "; the next pool write will try again" if change.has_emptied(pool) else ""
    return f"{pool.id} could not be restored, and has lost {', '.join(lost) or 'no member'}{later}"
