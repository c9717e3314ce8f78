import pytest

from gateway.demo import simulated_upstreams


@pytest.fixture
async def upstreams():
    async with simulated_upstreams() as running:
        yield running
