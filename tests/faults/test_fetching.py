"""Outages as a caller of the whole gateway sees them."""

import asyncio

import pytest

from gateway.demo.faults import Frozen
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.demo import plain_upstreams
from tests.support.gateway import PATIENT, eventually, running_gateway
from tests.support.joined_query import JOINED_QUERY
from tests.support.pools import Site, shown, site_with_pools

POOLS = {"training": ["a", "b", "c"], "serving": ["d"]}
AVAILABLE = '{ cluster(id: "prod") { availableNodes { name } } }'


@pytest.fixture
async def site(tmp_path):
    async with site_with_pools(tmp_path) as site:
        yield site


async def test_a_cluster_that_never_answers_is_not_counted_as_zero(site, tmp_path):
    query = "{ capacity { nodeCount } clusters { name capacity { total { gpu } } } }"
    async with Site(tmp_path, "dead") as dead:
        dead.kubernetes.fault = Frozen()
        settings = site.settings(clusters=[site.cluster(), dead.cluster()])
        async with running_gateway(settings, loaded=False) as gateway:
            await eventually(lambda: gateway.fleet.clusters["prod"].mirror.snapshot.nodes)
            response = await gateway.query(query)
    assert response["data"] == {
        "capacity": {"nodeCount": 7},
        "clusters": [
            {"name": "dead", "capacity": None},
            {"name": "prod", "capacity": {"total": {"gpu": 48}}},
        ],
    }
    degraded = {each["id"] for each in response["extensions"]["degradedSources"]}
    assert "source:dead/kubernetes" in degraded


@pytest.mark.parametrize(("fail", "heal"), [("stop", "start"), ("freeze", "thaw")])
async def test_a_gateway_starts_without_redis_and_finds_it_later(
    site, redis_server, fail, heal, monkeypatch
):
    monkeypatch.setattr("resolvers.kubernetes.mirror.checkpoint._READ_SECONDS", 0.1)
    getattr(redis_server, fail)()
    shared = {"redis": {"url": redis_server.url}, "mirror": {"checkpoint_interval": 0.1}}
    async with site.gateway(**shared) as gateway:
        assert await shown(gateway) == POOLS
        response = await gateway.query("{ clusterNodes { totalCount } }")
        assert response == {"data": {"clusterNodes": {"totalCount": 7}}}
        await asyncio.to_thread(getattr(redis_server, heal))
        with redis_server.client() as redis:
            await eventually(lambda: redis.keys("*:checkpoint:*"))


async def test_a_caller_who_disconnects_takes_nothing_from_another(site):
    async with site.gateway(**PATIENT) as gateway:
        site.backend.calls.clear()
        site.backend.fault = Frozen()
        leaving = asyncio.create_task(gateway.data(AVAILABLE))
        await eventually(lambda: site.backend.calls.total())
        staying = asyncio.create_task(gateway.data(AVAILABLE))
        await asyncio.sleep(0.05)
        leaving.cancel()
        await asyncio.sleep(0.05)
        site.backend.fault = None
        assert (await staying)["cluster"]["availableNodes"]
    assert site.backend.calls.total() == 1


async def test_overlapping_queries_keep_their_own_errors_and_extensions(site):
    good = "{ clusterNodes { totalCount } }"
    answer = {"data": {"clusterNodes": {"totalCount": 7}}}
    async with site.gateway(**PATIENT) as gateway:
        site.backend.calls.clear()
        site.backend.fault = Frozen()
        failing = asyncio.create_task(gateway.query(AVAILABLE))
        await eventually(lambda: site.backend.calls.total())
        assert await gateway.query(good) == answer
        await site.backend.stop()
        failed, overlapping = await asyncio.gather(failing, gateway.query(good))
        assert overlapping == await gateway.query(good) == answer
    assert [error["extensions"]["code"] for error in failed["errors"]] == ["UPSTREAM_UNAVAILABLE"]
    assert [each["id"] for each in failed["extensions"]["degradedSources"]] == ["source:prod/pools"]


def comes_on_its_own_schedule(simulator, call):
    """Watches open, and absent kinds are looked for, whatever the clients do."""
    plural = call.split()[-1]
    if "watch" in call or plural == "discover":
        return True
    if not isinstance(simulator, KubernetesSimulator) or plural not in simulator.kinds:
        return False
    stores = simulator.children.values() if call.startswith("proxy") else [simulator]
    return not all(store.serves(simulator.kinds[plural]) for store in stores)


async def test_upstream_load_does_not_grow_with_the_number_of_clients():
    async def calls_for(clients):
        async with plain_upstreams() as upstreams:
            settings = upstreams.settings | PATIENT
            async with running_gateway(settings) as gateway:
                await asyncio.gather(*(gateway.data(JOINED_QUERY) for _ in range(clients)))
                return {
                    (name, call): count
                    for name, calls in upstreams.calls().items()
                    for call, count in calls.items()
                    if not comes_on_its_own_schedule(upstreams.simulators[name], call)
                }

    for_one = await calls_for(1)
    assert for_one["prod/pools", "list"] == for_one["prod/kubernetes", "list nodes"] == 1
    assert await calls_for(40) == for_one
