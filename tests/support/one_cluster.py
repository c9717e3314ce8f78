"""A gateway over one cluster, for tests of how that cluster is reached."""

from resolvers.core.clock import SYSTEM_CLOCK
from tests.support.gateway import eventually, running_gateway


def gateway_over(kubernetes: dict, *, loaded=True, clock=SYSTEM_CLOCK, **settings):
    clusters = [{"name": "test", "kubernetes": kubernetes}]
    return running_gateway({"clusters": clusters, **settings}, loaded=loaded, clock=clock)


async def node_names(gateway) -> list[str]:
    data = await gateway.data("{ clusterNodes(first: 5000) { items { name } } }")
    return [item["name"] for item in data["clusterNodes"]["items"]]


async def kubernetes_source(gateway) -> dict:
    sources = (await gateway.data("{ sources { kind state message } }"))["sources"]
    return next(source for source in sources if source["kind"] == "KUBERNETES")


async def until_nodes_are(gateway, names: list[str]):
    async def check():
        assert (await kubernetes_source(gateway))["state"] == "FRESH"
        assert await node_names(gateway) == names

    await eventually(check)


async def is_in_state(gateway, state: str) -> bool:
    return (await kubernetes_source(gateway))["state"] == state


async def until_state_is(gateway, state: str):
    await eventually(lambda: is_in_state(gateway, state))


async def until_watching(server):
    """Until a simulator's nodes and pods both have a watcher."""
    await eventually(lambda: all(server.collections[kind].watchers for kind in ("nodes", "pods")))
