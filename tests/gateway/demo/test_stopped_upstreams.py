"""With any one upstream stopped, the rest of the joined query arrives, and nothing reads zero."""

import pytest

from tests.support.gateway import eventually, running_gateway
from tests.support.joined_query import (
    JOINED_QUERY,
    MANAGED_CLUSTERS,
    expected_pools,
    managed_clusters,
    source_states,
)


async def answer_without(upstreams, name):
    """From a gateway that has never heard from it."""
    await upstreams.simulators[name].stop()
    async with running_gateway(upstreams.settings) as gateway:
        response = await gateway.query(JOINED_QUERY)
    assert source_states(response["data"])[name] == "UNAVAILABLE"
    return response


def blamed(response):
    extensions = [error["extensions"] for error in response.get("errors", ())]
    return {(each["code"], each["source"]) for each in extensions}


def degraded(response):
    return {each["id"] for each in response["extensions"]["degradedSources"]}


async def test_without_a_pool_backend_the_other_clusters_pools_arrive(upstreams):
    response = await answer_without(upstreams, "prod/pools")
    assert response["data"]["pools"]["items"] == expected_pools(upstreams, "research")
    assert managed_clusters(response["data"]) == MANAGED_CLUSTERS
    assert degraded(response) == {"source:prod/pools"}


async def test_without_a_provider_only_its_node_groups_are_null(upstreams):
    response = await answer_without(upstreams, "prod/autoscaler")
    prod = expected_pools(upstreams, "prod")
    for pool in prod:
        for node in pool["nodes"]["items"]:
            node["nodeGroup"] = None
    assert response["data"]["pools"]["items"] == prod + expected_pools(upstreams, "research")
    assert blamed(response) == {("UPSTREAM_UNAVAILABLE", "source:prod/autoscaler")}


async def test_without_an_api_server_its_pools_have_unknown_nodes(upstreams):
    response = await answer_without(upstreams, "prod/kubernetes")
    prod = [pool | {"nodes": None} for pool in expected_pools(upstreams, "prod")]
    assert response["data"]["pools"]["items"] == prod + expected_pools(upstreams, "research")
    assert blamed(response) == {("UPSTREAM_UNAVAILABLE", "source:prod/kubernetes")}
    assert managed_clusters(response["data"]) == {}
    assert degraded(response) >= {"source:prod/kubernetes", "source:prod/clusternet"}


@pytest.mark.parametrize("name", ["prod/kubeblocks", "edge/bacalhau"])
async def test_an_upstream_that_the_query_does_not_need_costs_it_nothing(upstreams, name):
    response = await answer_without(upstreams, name)
    pools = expected_pools(upstreams, "prod") + expected_pools(upstreams, "research")
    assert response["data"]["pools"]["items"] == pools
    assert managed_clusters(response["data"]) == MANAGED_CLUSTERS
    assert blamed(response) == set()


@pytest.mark.parametrize("name", ["prod/kubernetes", "prod/pools", "prod/autoscaler"])
async def test_one_that_stops_later_is_served_stale_until_it_is_back(upstreams, name):
    async def answer_while(state):
        response = await gateway.query(JOINED_QUERY)
        assert source_states(response["data"])[name] == state
        assert response["data"]["pools"]["items"] == pools
        assert "errors" not in response
        # `sources` may meet the failure after the other fields have used what was fresh.
        assert state == "FRESH" or ("extensions" in response and source in degraded(response))
        return response

    source = f"source:{name}"
    pools = expected_pools(upstreams, "prod") + expected_pools(upstreams, "research")
    async with running_gateway(upstreams.settings | {"cache": {"ttl": "300ms"}}) as gateway:
        await eventually(lambda: answer_while("FRESH"))
        await upstreams.simulators[name].stop()
        await eventually(lambda: answer_while("STALE"), interval=0.1)
        await upstreams.simulators[name].start()
        await eventually(lambda: answer_while("FRESH"), interval=0.1, timeout=60)
