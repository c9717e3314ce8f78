"""One Bacalhau orchestrator, and the agents that are configured beside it."""

import asyncio
from collections.abc import Sequence
from typing import Literal

import httpx
from pydantic import SecretStr

from resolvers.cache import Cache
from resolvers.cache.loaders import Loaders
from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient, decode_each, segment
from resolvers.model.source import SourceKind
from resolvers.upstreams.adapter import Adapter, AdapterDependencies, CheckResult, Lists
from resolvers.upstreams.bacalhau import wire
from resolvers.upstreams.bacalhau.agent import Agent
from resolvers.upstreams.bacalhau.records import BacalhauNode, BacalhauNodeList, ComputeConfig
from resolvers.upstreams.bacalhau.settings import BacalhauSettings

Action = Literal["approve", "reject", "delete"]

_NODES = "/api/v1/orchestrator/nodes"
# An agent reads its config once, when it starts.
_CONFIG_TTLS = 12
# Each agent is a host of its own, and silent ones should not make the others queue.
_AGENTS_AT_ONCE = 64
# An agent's own deadline comes first, as its message says which agent it was.
_AGENT_SHARE_OF_TIMEOUT = 0.9


class Orchestrator(Adapter):
    key, settings_type, fleet_wide = "bacalhau", BacalhauSettings, True
    kind, id_kind = SourceKind.BACALHAU, "bacalhau"

    def __init__(self, settings: BacalhauSettings, dependencies: AdapterDependencies) -> None:
        super().__init__(settings, dependencies)
        cache = dependencies.cache
        self._client = _connect(settings, settings.url, settings.token, cache)
        agents = (_agent(settings, url, cache) for url in settings.agents)
        self.agents = {agent.address: agent for agent in agents}
        self.source = self.add_source(settings.url, _AGENTS_AT_ONCE)
        self.nodes = self.source.cached_call("nodes", BacalhauNodeList, self._fetch_nodes)
        self.configs = self.source.cached_call(
            "config",
            ComputeConfig,
            self._fetch_config,
            ttl=_CONFIG_TTLS * cache.settings.ttl,
            isolated=True,
        )

    async def lists(self, loaders: Loaders) -> Lists:
        return [(self.nodes, [""])]

    async def check(self) -> Sequence[CheckResult]:
        return await asyncio.gather(*map(self._check_agent, self.agents.values()))

    async def update(self, action: Action, name: str) -> None:
        """Bacalhau takes `name` as a prefix: check first that it matches one node, exactly."""
        call, path = f"{action} node", f"{_NODES}/{segment(name)}"
        reply = await self._client.json("PUT", path, wire.Reply, call=call, body={"Action": action})
        if not reply.success:  # how 1.5 reports every failure
            raise UpstreamError(f"{call} answered that it failed", status=200)

    async def aclose(self) -> None:
        await asyncio.gather(self._client.aclose(), *(a.aclose() for a in self.agents.values()))

    async def _check_agent(self, agent: Agent) -> CheckResult:
        name = f"{self.scope}/agent/{agent.address}"
        try:
            config = await agent.fetch_config()
        except UpstreamError as error:
            return CheckResult.failed(name, error)
        return CheckResult(name, "OK", f"node {config.node_name}")

    async def _fetch_nodes(self, _: str) -> BacalhauNodeList:
        # With no `limit`: it would cut the list short, and there is no next page.
        reply = await self._client.json("GET", _NODES, wire.NodeList, call="list nodes")
        records, malformed = decode_each(
            reply.nodes or (), wire.NodeState, lambda state: state.record(self.scope), what="node"
        )
        nodes = {each.name: each for each in records if isinstance(each, BacalhauNode)}
        others = sorted(each for each in records if isinstance(each, str))
        return BacalhauNodeList(tuple(nodes[n] for n in sorted(nodes)), tuple(others), malformed)

    async def _fetch_config(self, address: str) -> ComputeConfig:
        return await self.agents[address].fetch_config()


def _agent(settings: BacalhauSettings, url: str, cache: Cache) -> Agent:
    client = _connect(settings, url, settings.agent_token or settings.token, cache)
    return Agent(url, client, _AGENT_SHARE_OF_TIMEOUT * cache.settings.timeout)


def _connect(
    settings: BacalhauSettings, url: str, token: SecretStr | None, cache: Cache
) -> RestClient:
    basic = None
    if settings.username and settings.password and not token:
        basic = httpx.BasicAuth(settings.username, settings.password.get_secret_value())
    return RestClient(
        SourceKind.BACALHAU,
        settings.name,
        url,
        max_reply_bytes=cache.max_reply_bytes,
        auth=basic,
        headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else None,
        cacert=settings.cacert,
    )
