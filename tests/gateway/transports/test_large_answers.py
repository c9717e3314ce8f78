"""An answer of megabytes is encoded into a buffer of its own, and arrives like any other."""

import json

from gateway.execution import encoding
from gateway.operations import responses
from tests.support.live import small_fleet, subscribed

TEXT = "{ clusterNodes { totalCount items { name labels { key value } } } }"


async def test_every_transport_sends_it_whole(monkeypatch):
    async with small_fleet() as fleet:
        expected = await fleet.gateway.query(TEXT)
        monkeypatch.setattr(encoding, "MOST_VALUES_AT_ONCE", 0)
        monkeypatch.setattr(responses, "_LEAST_BUFFER_BYTES", 1)
        for compress_from in 2**20, 0:
            monkeypatch.setattr("gateway.transports.asgi.COMPRESS_FROM", compress_from)
            assert await fleet.gateway.query(TEXT) == expected
        stream = await fleet.gateway.post(TEXT, accept="text/event-stream")
        assert json.loads(stream.text.partition("data: ")[2].splitlines()[0]) == expected
        async with subscribed(fleet.gateway, TEXT) as subscriber:
            assert await subscriber.response() == expected
