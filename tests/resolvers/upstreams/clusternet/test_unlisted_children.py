"""A hub that answers, but not with its ManagedClusters, may have children that nobody sees."""

from gateway.demo.faults import Status
from tests.support.gateway import running_gateway
from tests.support.hubs import child_id

FAILED = [{"id": "source:hub/clusternet"}]
LISTS = ("clusterNodes", "pods", "reservations", "findings", "capacity")
TOKYO = child_id("tokyo")


async def test_answers_that_may_lack_them_are_marked(hub, other_hub):
    hub.join("tokyo")
    hub.fault = Status(403, only="list managedclusters")
    grants = [{"clusters": ["hub", "other"]}, {"clusters": ["other"]}]
    tokens = [
        {"name": name, "token": name * 16, "role": "viewer", **grant}
        for name, grant in zip("ab", grants, strict=True)
    ]
    settings = {"clusters": [hub.cluster(), other_hub.cluster()], "auth": {"tokens": tokens}}

    async def is_marked(field, token="a"):
        return "extensions" in await gateway.query(f"{{ {field} }}", token=token * 16)

    async with running_gateway(settings) as gateway:
        for name in LISTS:
            field = f"{name} {{ degradedSources {{ id }} }}"
            data = await gateway.data(f"{{ {field} }}", token="a" * 16)
            assert data[name]["degradedSources"] == FAILED, name
            assert not await is_marked(field, "b")
        assert await is_marked("clusters { id }")
        assert await is_marked(f'cluster(id: "{TOKYO}") {{ id }}')
        assert await is_marked(f'clusterNode(id: "node:{TOKYO}/tokyo-1") {{ id }}')
        assert not await is_marked('clusterNode(id: "node:hub/hub-1") { id }')
        assert not await is_marked('clusterNodes(filter: {clusters: ["hub"]}) { totalCount }')
        fit = "{ placement(input: {requests: {gpus: 8}}) { fits } }"
        assert await gateway.data(fit, token="a" * 16) == {"placement": {"fits": None}}
