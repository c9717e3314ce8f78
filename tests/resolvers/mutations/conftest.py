import pytest

from tests.support.writes import scripted_cluster


@pytest.fixture
async def cluster(tmp_path):
    """Nothing schedules its reservations, so new ones stay pending."""
    async with scripted_cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
async def gateway(cluster):
    async with cluster.gateway() as gateway:
        yield gateway


@pytest.fixture
async def replicas(cluster, redis_server):
    redis = {"url": redis_server.url}
    async with cluster.gateway(redis=redis) as first, cluster.gateway(redis=redis) as second:
        yield first, second
