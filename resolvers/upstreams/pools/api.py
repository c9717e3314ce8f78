"""The backend's seven calls, uncached. A write that reports success may still have done nothing.

Its OpenAPI file is wrong in two ways: `BaseResponse.data` is null, and an error is
`{code, reason, message, metadata}` with the HTTP status as its code, not a google.rpc.Status.
"""

from collections.abc import Sequence
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct

from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient, StatusError, decode_each
from resolvers.model.pool import AvailableNodeList, Pool, PoolDetail, PoolList, StoredMember
from resolvers.upstreams.pools.wire import AvailableEntry, DetailEntry, PoolEntry

# Column widths, in characters.
LONGEST_NAME = 128
LONGEST_IP = 32
# The one type that may hold several nodes. The revision without types ignores the field.
_MULTI_NODE = 2
# The oldest builds say 1.
_SUCCESS = (200, 1)
# From the web front end, inside HTTP 200, when its call to the backend broke off.
_PROXY_ERROR = 599
# Only the end of the message tells failures apart; a pool's name comes before it.
_NAME_TAKEN = "已经存在"
_REASONS = {
    _NAME_TAKEN: "a pool has that name already",
    "资源池不存在": "the pool does not exist",
    "非多机多卡只能选择一个节点": "a pool of this type holds only one node",
    "资源池失败": "its database failed",
    "移除节点失败": "its database failed",
}


class Rejected(UpstreamError):
    """A failure inside HTTP 200. There are no transactions, so part of the write may stand."""

    def __init__(self, call: str, code: int, message: str) -> None:
        known = (english for chinese, english in _REASONS.items() if message.endswith(chinese))
        reason = next(known, f"it gave code {code} and a message that is not known")
        super().__init__(f"{call} was rejected: {reason}", maybe_applied=True)
        self.name_taken = message.endswith(_NAME_TAKEN)


class Unanswered(UpstreamError):
    """The backend may still be at work on the write."""

    def __init__(self, cause: UpstreamError) -> None:
        super().__init__(str(cause), hint=cause.hint, maybe_applied=True)


class ListPanicked(UpstreamError):
    def __init__(self, cause: UpstreamError) -> None:
        hint = "check the backend's setting big_model_resource_pool_link_url, and read its log"
        super().__init__(str(cause), hint=hint, status=cause.status)


class _Outcome(Struct):
    code: int
    # The front end's is an object.
    message: object = None


class _Failure(Struct):
    reason: str


class PoolApi:
    def __init__(self, cluster_id: str, client: RestClient) -> None:
        self._cluster_id = cluster_id
        self._client = client

    async def list_pools(self) -> PoolList:
        try:
            entries = await self._entries("list", "/v1/resource/pool/list", "data")
        except StatusError as error:
            if _is_panic(error):
                raise ListPanicked(error) from None
            raise
        pools, malformed = decode_each(
            entries, PoolEntry, lambda entry: entry.to_record(self._cluster_id), what="pool"
        )
        return PoolList(tuple(sorted(pools, key=attrgetter("id"))), malformed)

    async def detail(self, number: int) -> PoolDetail:
        body = {"poolId": str(number)}
        entries = await self._entries("detail", "/v1/resource/pool/detail", "list", body)
        return PoolDetail(*decode_each(entries, DetailEntry, DetailEntry.to_record, what="member"))

    async def available_nodes(self) -> AvailableNodeList:
        nodes, malformed = decode_each(
            await self._entries("available nodes", "/v1/available/nodes", "data"),
            AvailableEntry,
            lambda entry: entry.to_record(self._cluster_id),
            what="available node",
        )
        return AvailableNodeList(tuple(sorted(nodes, key=attrgetter("name"))), malformed)

    async def create(self, name: str, members: Sequence[StoredMember]) -> None:
        await self._write("create", _contents(name, members, _MULTI_NODE))

    async def update(self, pool: Pool, name: str, members: Sequence[StoredMember]) -> None:
        """Deletes every member, then inserts these: it says nothing if the second step fails."""
        pool_type = _MULTI_NODE if len(members) > 1 else pool.pool_type
        contents = _contents(name, members, pool_type)
        await self._write("update", {"poolId": str(pool.number), **contents})

    async def remove_row(self, row_id: int) -> None:
        await self._write("removeNode", {"nodeId": str(row_id)})

    async def delete(self, pool: Pool) -> None:
        await self._write("delete", {"poolId": str(pool.number)})

    async def _entries(self, call: str, path: str, key: str, body: object = None) -> list[Raw]:
        method = "GET" if body is None else "POST"
        reply = await self._client.json(method, path, dict[str, Raw], call=call, body=body)
        # Neither a failure inside 200 nor another service's JSON may pass for an empty list.
        if "code" in reply and msgspec.json.decode(reply["code"]) == _PROXY_ERROR:
            raise _proxy_failed(call)
        if reply and (key not in reply or _reports_failure(reply)):
            raise _not_a_list(call)
        try:
            return msgspec.json.decode(reply.get(key, b"null"), type=list[Raw] | None) or []
        except msgspec.ValidationError:
            raise _not_a_list(call) from None

    async def _write(self, call: str, body: object) -> None:
        path = f"/v1/resource/pool/{call}"
        try:
            reply = await self._client.request("POST", path, call=call, body=body)
        except UpstreamError as error:
            # 502 and 504 come from a proxy that gave up waiting.
            if error.maybe_applied and error.status in (None, 502, 504):
                raise Unanswered(error) from None
            raise
        try:
            outcome = msgspec.json.decode(reply, type=_Outcome, strict=False)
        except (ValueError, RecursionError):
            raise UpstreamError(f"{call} answered with no outcome", maybe_applied=True) from None
        if outcome.code == _PROXY_ERROR:
            raise Unanswered(_proxy_failed(call))
        if outcome.code not in _SUCCESS:
            raise Rejected(call, outcome.code, str(outcome.message or ""))


def _contents(name: str, members: Sequence[StoredMember], pool_type: int) -> dict[str, object]:
    nodes = [{"nodeName": member.name, "nodeIp": member.ip} for member in members]
    return {"poolName": name, "poolType": pool_type, "nodes": nodes}


def _is_panic(error: StatusError) -> bool:
    """A failure of the database is a 500 too, with an empty reason."""
    try:
        reason = msgspec.json.decode(error.body, type=_Failure).reason
    except (ValueError, RecursionError):
        return False
    return error.status == 500 and reason == "UNKNOWN"


def _reports_failure(reply: dict[str, Raw]) -> bool:
    return "code" in reply and msgspec.json.decode(reply["code"]) not in _SUCCESS


def _proxy_failed(call: str) -> UpstreamError:
    return UpstreamError(
        f"{call} failed: the web front end got no answer from the backend (code {_PROXY_ERROR})",
        hint="check that the backend behind it is running",
    )


def _not_a_list(call: str) -> UpstreamError:
    return UpstreamError(
        f"{call} answered JSON that holds no list",
        hint="check that the url is the pool backend's, and read its log",
    )
