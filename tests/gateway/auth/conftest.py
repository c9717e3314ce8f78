import pytest

from gateway.demo.bacalhau.simulator import BacalhauSimulator


@pytest.fixture
async def bacalhau():
    """Settings with one orchestrator, so that a grant has a name to be limited to."""
    async with BacalhauSimulator([]) as simulator:
        yield [{"name": "edge", "url": simulator.url}]
