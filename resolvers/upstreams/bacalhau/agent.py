"""A compute node's own API, which alone knows that node's config."""

import asyncio
from urllib.parse import urlsplit

from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient
from resolvers.upstreams.bacalhau.config import Config
from resolvers.upstreams.bacalhau.records import ComputeConfig
from resolvers.upstreams.bacalhau.wire import AgentNode


class Agent:
    def __init__(self, url: str, client: RestClient, timeout: float) -> None:
        parts = urlsplit(url)
        self.host = parts.hostname or ""
        # Without the url's password, since it goes into messages and cache keys.
        self.address = parts.netloc.rpartition("@")[2] + parts.path
        # Whose it was when it last answered, so that its failure is reported on that node.
        self.node_name: str | None = None
        self._client, self._timeout = client, timeout

    async def fetch_config(self) -> ComputeConfig:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._read()
        except TimeoutError:
            problem, hint = f"no answer within {self._timeout:g} s", None
        except UpstreamError as error:
            problem, hint = str(error), error.hint
        raise UpstreamError(
            f"the agent at {self.address}: {problem}", hint=hint or "check that it is running"
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read(self) -> ComputeConfig:
        get = self._client.json
        node = await get("GET", "/api/v1/agent/node", AgentNode, call="get agent node")
        if not (name := node.name):
            raise UpstreamError("its answer has no NodeID", hint="give a compute node's url")
        self.node_name = name
        config = await get("GET", "/api/v1/agent/config", Config, call="get agent config")
        if (compute := (config.wrapped or config).compute) is None:
            raise UpstreamError("its config has no Compute part", hint="give a compute node's url")
        return compute.record(name)
