"""The pool backend's two MySQL tables and the calls that write them, without transactions."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

# Every write is a few of these statements, and any of them can fail or be slow by itself.
Statement = Literal[
    "select_pools",
    "list_members",  # once for each list; if it fails, every pool is listed as empty
    "detail_members",
    "send_pools",  # no SQL: the moment between reading the list and answering with it
    "insert_pool",
    "insert_members",
    "update_pool",
    "delete_members",
    "delete_member",
    "delete_pool",
]
Members = Sequence[tuple[str, str]]  # name and IP

MULTI_NODE = 2
_LONGEST_NAME = 128
_LONGEST_IP = 32


class DatabaseError(Exception):
    pass


class RejectedCall(Exception):
    """Becomes a failure inside HTTP 200. Only its Chinese message tells what went wrong."""


@dataclass
class PoolRow:
    name: str
    pool_type: int
    # By the id of the membership row, which is what the API calls `nodeId`.
    members: dict[int, tuple[str, str]] = field(default_factory=dict)


class Pause:
    """Holds the next run of a statement, so that a test can look at a write half done."""

    def __init__(self) -> None:
        self.reached = asyncio.Event()
        self.resume = asyncio.Event()


class PoolTables:
    def __init__(self, *, pool_types: bool) -> None:
        self.pool_types = pool_types
        self.pools: dict[int, PoolRow] = {}
        self.pauses: dict[Statement, Pause] = {}
        # The numbers of the runs of each statement that fail, counted from the start.
        self._failing: dict[Statement, range] = {}
        self._runs: Counter[Statement] = Counter()
        self._pool_ids = itertools.count(1)
        self._row_ids = itertools.count(1)

    def fail(self, statement: Statement, times: int, after: int) -> None:
        first = self._runs[statement] + after
        self._failing[statement] = range(first, first + times)

    def add_pool(self, name: str, pool_type: int) -> int:
        pool_id = next(self._pool_ids)
        self.pools[pool_id] = PoolRow(name, pool_type)
        return pool_id

    def add_members(self, pool: PoolRow, members: Members) -> None:
        pool.members.update((next(self._row_ids), member) for member in members)

    async def run(self, statement: Statement, *, valid: bool = True) -> None:
        """Other requests get a turn before each statement, as they do with a real database."""
        await asyncio.sleep(0)
        if pause := self.pauses.pop(statement, None):
            pause.reached.set()
            await pause.resume.wait()
        number = self._runs[statement]
        self._runs[statement] += 1
        if not valid or number in self._failing.get(statement, ()):
            raise DatabaseError(statement)

    async def create(self, name: str, members: Members, pool_type: int) -> None:
        if any(pool.name.casefold() == name.casefold() for pool in self.pools.values()):
            raise RejectedCall(f"资源池：'{name}'已经存在")
        try:
            await self.run("insert_pool", valid=len(name) <= _LONGEST_NAME)
            pool = self.pools[self.add_pool(name, pool_type)]
            self._check_size(members, pool_type)
            await self._insert_members(pool, members)
        except DatabaseError:
            raise RejectedCall(f"{name}创建资源池失败") from None

    async def update(self, pool_id: int, name: str, members: Members, pool_type: int) -> None:
        if (pool := self.pools.get(pool_id)) is None:
            raise RejectedCall("资源池不存在")
        try:
            await self._delete_members(pool_id)
            self._check_size(members, pool_type)
            with contextlib.suppress(DatabaseError):
                await self._insert_members(pool, members)
            await self.run("update_pool", valid=len(name) <= _LONGEST_NAME)
        except DatabaseError:
            raise RejectedCall("更新资源池失败") from None
        pool.name, pool.pool_type = name, pool_type

    async def delete(self, pool_id: int) -> None:
        try:
            await self._delete_members(pool_id)
            await self.run("delete_pool")
        except DatabaseError:
            raise RejectedCall("删除资源池失败") from None
        self.pools.pop(pool_id, None)

    async def remove_member(self, row_id: int) -> None:
        try:
            await self.run("delete_member")
        except DatabaseError:
            raise RejectedCall("移除节点失败") from None
        for pool in self.pools.values():
            pool.members.pop(row_id, None)

    def _check_size(self, members: Members, pool_type: int) -> None:
        if self.pool_types and pool_type != MULTI_NODE and len(members) > 1:
            raise RejectedCall("非多机多卡只能选择一个节点")

    async def _insert_members(self, pool: PoolRow, members: Members) -> None:
        fit = all(len(name) <= _LONGEST_NAME and len(ip) <= _LONGEST_IP for name, ip in members)
        # An INSERT with no rows is malformed SQL.
        await self.run("insert_members", valid=bool(members) and fit)
        self.add_members(pool, members)

    async def _delete_members(self, pool_id: int) -> None:
        await self.run("delete_members")
        if pool := self.pools.get(pool_id):
            pool.members.clear()
