"""Children come and go for the subscribers of their hub, and for no others."""

from gateway.demo import objects
from tests.support.gateway import running_gateway
from tests.support.hubs import child_id
from tests.support.live import subscribed

QUERY = "subscription { nodeChanges { changed { id } removedIds } }"


async def test_only_the_hubs_subscribers_hear_of_its_children(hub, other_hub):
    tokens = [
        {"name": name, "token": name * 8, "role": "viewer", "clusters": [name]}
        for name in ("hub", "other")
    ]
    settings = {"clusters": [hub.cluster(), other_hub.cluster()], "auth": {"tokens": tokens}}
    node = f"node:{child_id('tokyo')}/tokyo-1"
    async with (
        running_gateway(settings) as gateway,
        subscribed(gateway, QUERY, token="hub" * 8) as own,
        subscribed(gateway, QUERY, token="other" * 8) as foreign,
    ):
        await own.event(), await foreign.event()
        hub.join("tokyo")
        assert await own.event() == {"changed": [{"id": node}], "removedIds": []}
        hub.leave("tokyo")
        assert await own.event() == {"changed": [], "removedIds": [node]}
        other_hub.put(objects.node("new"))
        assert await foreign.event() == {"changed": [{"id": "node:other/new"}], "removedIds": []}
