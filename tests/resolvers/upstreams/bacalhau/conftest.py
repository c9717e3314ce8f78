import pytest

from gateway.demo.bacalhau.bodies import ComputeNode
from gateway.demo.bacalhau.simulator import AgentSimulator, BacalhauSimulator
from tests.support.gateway import running_gateway


@pytest.fixture
async def orchestrator():
    cards = ["Tesla T4", "Tesla T4"]
    nodes = [
        ComputeNode("busy", 16, 64, 100, cards, busy=0.5, queued=0.25, labels={"site": "berlin"}),
        ComputeNode("full", busy=1),
        ComputeNode("gone", connected=False),
        ComputeNode("new", membership="PENDING", connected=False),
    ]
    async with BacalhauSimulator(nodes) as simulator:
        yield simulator


@pytest.fixture
async def agent(orchestrator):
    async with AgentSimulator(orchestrator.nodes["busy"]) as simulator:
        yield simulator


@pytest.fixture
def start(orchestrator):
    """Starts a gateway. Keyword arguments are keys of its one orchestrator, `edge`."""

    def start(settings=None, **keys):
        block = {"name": "edge", "url": orchestrator.url, **keys}
        common = {"writes": True, "cache": {"ttl": "1h", "timeout": 30}, "bacalhau": [block]}
        return running_gateway(common | (settings or {}))

    return start
