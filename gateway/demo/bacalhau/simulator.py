"""A simulated Bacalhau orchestrator, and the API of a compute node's own agent."""

import base64
from collections.abc import Awaitable, Callable, Iterable, Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.demo.bacalhau import bodies
from gateway.demo.bacalhau.bodies import CURRENT, ComputeNode, Version
from gateway.demo.objects import Json
from gateway.demo.serving import LOOPBACK, HttpSimulator, json_response

REQUESTER_ID = "orchestrator-0"
_MEMBERSHIPS = {"approve": "APPROVED", "reject": "REJECTED"}


class _Failure(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"Status": status, "Message": message, "Code": code, "Component": "APIServer"}


class _Process(HttpSimulator):
    def __init__(self, version: Version, host: str, port: int) -> None:
        super().__init__(host=host, port=port)
        self.version = version
        # Whether each accepted Authorization header may write. With none, the API is open.
        self._may_write: dict[str, bool] = {}
        # Given the name of each call and its body, to change before it is sent.
        self.rewrite: Callable[[str, Json], object] | None = None

    def allow_token(self, token: str, *, write: bool = True) -> None:
        self._may_write[f"Bearer {token}"] = write

    def allow_user(self, name: str, password: str) -> None:
        self._may_write["Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()] = True

    def _route(
        self, name: str, method: str, path: str, answer: Callable[[Request], Awaitable[Json]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            headers = {"X-Bacalhau-Git-Version": bodies.git_version(self.version)}
            try:
                self._authorize(request)
                body = await answer(request)
            except _Failure as failure:
                return json_response(failure.body, failure.status, headers)
            if self.rewrite:
                self.rewrite(name, body)
            return json_response(body, 200, headers)

        return Route(f"/api/v1{path}", endpoint, methods=[method], name=name)

    def _authorize(self, request: Request) -> None:
        if not self._may_write:
            return
        may_write = self._may_write.get(request.headers.get("Authorization", ""))
        if may_write is None:
            raise _Failure(401, "Unauthorized", "bad credentials")
        if request.method == "PUT" and not may_write:
            raise _Failure(403, "Forbidden", "the capability write:node is missing")


class BacalhauSimulator(_Process):
    def __init__(
        self,
        nodes: Iterable[ComputeNode] = (),
        *,
        version: Version = CURRENT,
        host: str = LOOPBACK,
        port: int = 0,
    ) -> None:
        super().__init__(version, host, port)
        self.nodes = {node.id: node for node in nodes}

    def routes(self) -> Sequence[Route]:
        return [
            self._route("nodes", "GET", "/orchestrator/nodes", self._list),
            self._route("update", "PUT", "/orchestrator/nodes/{id:path}", self._update),
        ]

    async def _list(self, request: Request) -> Json:
        states = [bodies.node_state(node, self.version) for node in self.nodes.values()]
        states.append(bodies.requester_state(REQUESTER_ID, self.version))
        # A limit cuts the list short, and no token says so.
        limit = int(request.query_params.get("limit", 0)) or None
        return {"NextToken": "", "Nodes": states[:limit]}

    async def _update(self, request: Request) -> Json:
        action = (await request.json()).get("Action")
        if action != "delete" and action not in _MEMBERSHIPS:
            raise _Failure(500, "InternalError", f"unsupported action {action}")
        try:
            self._apply(action, self._by_prefix(request.path_params["id"]))
        except _Failure as failure:
            if self.version >= (1, 6, 0):
                raise
            return {"Success": False, "Error": str(failure)}
        return {"Success": True}

    def _by_prefix(self, prefix: str) -> ComputeNode:
        """An exact match counts for no more than any other."""
        matches = [name for name in (*self.nodes, REQUESTER_ID) if name.startswith(prefix)]
        if len(matches) > 1:
            raise _Failure(409, "MultipleNodesFound", f"{len(matches)} nodes match {prefix}")
        if not matches or matches[0] not in self.nodes:
            raise _Failure(404, "NotFound", f"no node matches {prefix}")
        return self.nodes[matches[0]]

    def _apply(self, action: str, node: ComputeNode) -> None:
        if action == "delete":
            del self.nodes[node.id]
        elif node.membership == _MEMBERSHIPS[action]:
            raise _Failure(409, "ConflictNodeState", f"node is already {node.membership.lower()}")
        else:
            node.membership = _MEMBERSHIPS[action]
            node.connected = node.connected and action == "approve"


class AgentSimulator(_Process):
    def __init__(
        self, node: ComputeNode, *, version: Version = CURRENT, host: str = LOOPBACK, port: int = 0
    ) -> None:
        super().__init__(version, host, port)
        self.node = node

    def routes(self) -> Sequence[Route]:
        return [
            self._route("node", "GET", "/agent/node", self._node),
            self._route("config", "GET", "/agent/config", self._config),
        ]

    async def _node(self, request: Request) -> Json:
        if self.version < (1, 6, 0):
            return bodies.node_state(self.node, self.version)
        return bodies.node_info(self.node, self.version)

    async def _config(self, request: Request) -> Json:
        return bodies.agent_config(self.node, self.version)
