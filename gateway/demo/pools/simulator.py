"""A simulated pool backend: the real one's wire format, and its ways of failing."""

import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.demo.objects import Json
from gateway.demo.pools.nodes import BackendNode, pool_sums
from gateway.demo.pools.tables import (
    MULTI_NODE,
    DatabaseError,
    Members,
    Pause,
    PoolTables,
    RejectedCall,
    Statement,
)
from gateway.demo.serving import LOOPBACK, HttpSimulator, ObjectSource, json_response

# From a range kept for documentation, so that it is no live node's address.
_GONE_NODE_IP = "192.0.2.1"


class NodesAndPods(ObjectSource, Protocol):
    def pods_on(self, node_name: str, /) -> Iterable[Json]: ...


class _Member(Struct, rename="camel"):
    node_name: str = ""
    node_ip: str = ""


class _Body(Struct, rename="camel"):
    """Any request. What is left out is zero, and what is unknown is dropped."""

    pool_id: int = 0
    pool_name: str = ""
    pool_type: int = 0
    node_id: int = 0
    nodes: tuple[_Member, ...] = ()

    @property
    def members(self) -> Members:
        return [(node.node_name, node.node_ip) for node in self.nodes]


class _HttpError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        self.status = status
        self.body = {"code": status, "reason": reason, "message": message, "metadata": {}}


class PoolSimulator(HttpSimulator):
    """`pool_types` is the newer revision; `legacy_codes` are the 1 and -1 of the oldest builds."""

    def __init__(
        self,
        kubernetes: NodesAndPods,
        *,
        pool_types: bool = False,
        legacy_codes: bool = False,
        link_url: str | None = "",
        prefix: str = "",
        host: str = LOOPBACK,
        port: int = 0,
    ) -> None:
        super().__init__(host=host, port=port)
        self.tables = PoolTables(pool_types=pool_types)
        self._kubernetes = kubernetes
        self._success, self._failure = (1, -1) if legacy_codes else (200, 500)
        # None is unset.
        self.link_url = link_url
        self._prefix = prefix
        self._known_objects: Sequence[Json] | None = None
        self._known_nodes: dict[str, BackendNode] = {}

    @property
    def url(self) -> str:
        return super().url + self._prefix

    def add_pool(self, name: str, nodes: Iterable[str] = (), *, pool_type: int = MULTI_NODE) -> int:
        """Stores a pool and returns its id. A name that no node has becomes a hidden member."""
        live = self._nodes()
        members = [(node, live[node].ip if node in live else _GONE_NODE_IP) for node in nodes]
        pool_id = self.tables.add_pool(name, pool_type)
        self.tables.add_members(self.tables.pools[pool_id], members)
        return pool_id

    def stored(self) -> dict[int, tuple[str, list[str]]]:
        """Each pool's name and sorted members as the database has them, hidden ones included."""
        return {
            pool_id: (pool.name, sorted(name for name, _ in pool.members.values()))
            for pool_id, pool in self.tables.pools.items()
        }

    def fail(self, statement: Statement, *, times: int = 1, after: int = 0) -> None:
        """Makes a statement fail, once `after` more runs of it have passed."""
        self.tables.fail(statement, times, after)

    def pause(self, statement: Statement) -> Pause:
        pause = self.tables.pauses[statement] = Pause()
        return pause

    def routes(self) -> Sequence[Route]:
        return [
            self._route("available", "GET", "/v1/available/nodes", self._available),
            self._route("list", "GET", "/v1/resource/pool/list", self._list),
            self._route("detail", "POST", "/v1/resource/pool/detail", self._detail),
            self._route("create", "POST", "/v1/resource/pool/create", self._create),
            self._route("update", "POST", "/v1/resource/pool/update", self._update),
            self._route("delete", "POST", "/v1/resource/pool/delete", self._delete),
            self._route("removeNode", "POST", "/v1/resource/pool/removeNode", self._remove_node),
        ]

    def _route(
        self, name: str, method: str, path: str, answer: Callable[[_Body], Awaitable[Json]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return json_response(await answer(await _read_body(request)))
            except _HttpError as error:
                return json_response(error.body, error.status)

        return Route(self._prefix + path, endpoint, methods=[method], name=name)

    def _nodes(self) -> dict[str, BackendNode]:
        objects = self._kubernetes.objects("nodes")
        if objects is not self._known_objects:
            self._known_nodes = {node.name: node for node in map(BackendNode, objects)}
            self._known_objects = objects
        return self._known_nodes

    async def _available(self, _: _Body) -> Json:
        offered = [node.as_available() for node in self._nodes().values() if node.offered]
        random.shuffle(offered)
        return {"data": offered}

    async def _list(self, _: _Body) -> Json:
        try:
            await self.tables.run("select_pools")
        except DatabaseError:
            raise _HttpError(500, "", "获取资源池列表失败") from None
        # It sets the link on the first entry, and checks for neither.
        if not self.tables.pools or self.link_url is None:
            raise _HttpError(500, "UNKNOWN", "unknown request error")
        with_members = True
        try:
            await self.tables.run("list_members")
        except DatabaseError:  # it ignores the error
            with_members = False
        ids = sorted(self.tables.pools, key=lambda pool_id: (pool_id != 1, -pool_id))
        live = self._nodes()
        entries = [self._entry(pool_id, live, with_members) for pool_id in ids]
        for first in entries[:1]:
            first["linkUrl"] = self.link_url
        await self.tables.run("send_pools")
        return {"data": entries}

    def _entry(self, pool_id: int, live: dict[str, BackendNode], with_members: bool) -> Json:
        pool = self.tables.pools[pool_id]
        members = list(pool.members.values()) if with_members else []
        listed = [(n, ip) for n, ip in members if n in live and live[n].offered]
        return {
            "poolId": str(pool_id),
            "poolName": pool.name,
            "nodeNum": str(len(members)),
            "nodeList": [{"nodeIp": ip, "nodeName": name} for name, ip in listed],
            "linkUrl": "",
            **pool_sums([live[name] for name, _ in listed]),
            **({"poolType": pool.pool_type} if self.tables.pool_types else {}),
        }

    async def _detail(self, body: _Body) -> Json:
        try:
            await self.tables.run("detail_members")
        except DatabaseError:
            raise _HttpError(500, "", "the query failed") from None
        pool = self.tables.pools.get(body.pool_id)
        by_ip = {node.ip: node for node in reversed(self._nodes().values())}
        rows = [
            node.as_detail(row_id, self._kubernetes.pods_on(node.name) if node.cards else ())
            for row_id, (_, ip) in (pool.members.items() if pool else ())
            if (node := by_ip.get(ip))
        ]
        return {"list": sorted(rows, key=lambda row: row["name"])}

    async def _create(self, body: _Body) -> Json:
        return await self._outcome(self.tables.create(body.pool_name, body.members, body.pool_type))

    async def _update(self, body: _Body) -> Json:
        write = self.tables.update(body.pool_id, body.pool_name, body.members, body.pool_type)
        return await self._outcome(write)

    async def _delete(self, body: _Body) -> Json:
        return await self._outcome(self.tables.delete(body.pool_id))

    async def _remove_node(self, body: _Body) -> Json:
        return await self._outcome(self.tables.remove_member(body.node_id))

    async def _outcome(self, write: Awaitable[None]) -> Json:
        try:
            await write
        except RejectedCall as error:
            return {"code": self._failure, "message": str(error), "data": None}
        return {"code": self._success, "message": "成功", "data": None}


async def _read_body(request: Request) -> _Body:
    if request.method != "POST":
        return _Body()
    content_type = request.headers.get("content-type", "")
    if not content_type.startswith("application/json"):
        raise _HttpError(400, "CODEC", f"unregister Content-Type: {content_type}")
    try:
        return msgspec.json.decode(await request.body() or b"{}", type=_Body, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _HttpError(400, "CODEC", f"body unmarshal {error}") from None
