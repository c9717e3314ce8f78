"""An answer of megabytes is put together in steps, and arrives like any other."""

import json

import pytest
from prometheus_client import REGISTRY

from gateway.execution import encoding
from gateway.operations import responses
from tests.support.gateway import PATIENT, eventually
from tests.support.live import gpu_node, small_fleet, subscribed

NODES = """clusterNodes(filter: {clusters: %s}) {
  totalCount degradedSources { id } pageInfo { hasNextPage @skip(if: true) }
  items { name labels { key value } } edges { cursor node { name } }
}"""
PLAIN = "{ %s clusters { name nodes { items { name } } } }" % (NODES % '["prod"]')
WITH_ERROR_AND_NOTICE = '{ %s clusterNode(id: "x") { name } }' % (NODES % '["prod", "none"]')


@pytest.mark.parametrize("text", [PLAIN, WITH_ERROR_AND_NOTICE], ids=["plain", "more than data"])
async def test_every_transport_sends_it_whole(monkeypatch, text):
    async with small_fleet(**PATIENT) as fleet:
        expected = await fleet.gateway.post(text)
        assert expected.json()["data"]["clusterNodes"]["totalCount"] == 3
        monkeypatch.setattr(encoding, "MOST_VALUES_AT_ONCE", 0)
        monkeypatch.setattr(encoding, "MOST_BYTES_AT_ONCE", 0)
        for compress_from in 2**20, 0:
            monkeypatch.setattr("gateway.transports.asgi.COMPRESS_FROM", compress_from)
            assert (await fleet.gateway.post(text)).text == expected.text
        stream = await fleet.gateway.post(text, accept="text/event-stream")
        assert json.loads(stream.text.partition("data: ")[2].splitlines()[0]) == expected.json()
        async with subscribed(fleet.gateway, text) as subscriber:
            assert await subscriber.response() == expected.json()


async def test_few_long_values_and_a_subscriptions_event_are_joined_in_steps_too(monkeypatch):
    moved, move = [], encoding.LargeResult.move_data

    async def counted(result, out, time):
        moved.append(None)
        await move(result, out, time)

    changes = "subscription { nodeChanges { changed { name labels { key value } } } }"
    async with small_fleet(**PATIENT) as fleet:

        async def answers():
            async with subscribed(fleet.gateway, changes) as subscriber:
                return await fleet.gateway.data(PLAIN), await subscriber.event()

        expected = await answers()
        await eventually(lambda: REGISTRY.get_sample_value("fleetgraph_subscriptions") == 0)
        monkeypatch.setattr(encoding, "MOST_BYTES_AT_ONCE", 0)
        monkeypatch.setattr(encoding.LargeResult, "move_data", counted)
        assert await answers() == expected
    assert len(moved) == 2


async def test_the_limit_falls_on_the_same_byte(monkeypatch):
    async with small_fleet() as fleet:
        expected = (await fleet.gateway.post(PLAIN)).content
    monkeypatch.setattr(encoding, "MOST_VALUES_AT_ONCE", 0)
    monkeypatch.setattr(encoding, "MOST_BYTES_AT_ONCE", 0)
    async with small_fleet(limits={"answer_bytes": len(expected)}) as fleet:
        assert (await fleet.gateway.post(PLAIN)).content == expected
    async with small_fleet(limits={"answer_bytes": len(expected) - 1}) as fleet:
        [error] = (await fleet.gateway.query(PLAIN))["errors"]
    assert error["extensions"]["code"] == "LIMIT_EXCEEDED"


async def test_few_long_values_are_refused_long_before_all_are_encoded(monkeypatch):
    sizes, encode = [], encoding._encode

    def measured(value):
        sizes.append(len(encoded := encode(value)))
        return encoded

    labels = " ".join(f'l{number}: label(key: "long")' for number in range(10))
    text = "{ clusterNodes(first: 100) { totalCount items { " + labels + " } } }"
    async with small_fleet(limits={"answer_bytes": 2**20}) as fleet:
        for number in range(60):
            fleet.prod.put(gpu_node(f"a{number}", {"long": "x" * 30_000}))
        await eventually(lambda: has_nodes(fleet.gateway, 64))
        monkeypatch.setattr(encoding, "_encode", measured)
        monkeypatch.setattr(responses, "encode", measured)
        [error] = (await fleet.gateway.query(text))["errors"]
    assert error["extensions"]["code"] == "LIMIT_EXCEEDED"
    assert 2**20 < sum(sizes) < 4 * 2**20  # Of 18 MB.


async def has_nodes(gateway, count):
    listed = await gateway.data("{ clusterNodes { totalCount } }")
    return listed["clusterNodes"]["totalCount"] == count


async def test_a_first_event_that_is_too_long_ends_only_its_own_subscriber():
    text = "subscription { nodeChanges { changed { name } } }"
    first = {"data": {"nodeChanges": {"changed": [{"name": name} for name in "xabc"]}}}
    limits = {"answer_bytes": len(responses.encode(first))}
    async with small_fleet(limits=limits) as fleet, subscribed(fleet.gateway, text) as early:
        assert await early.response() == first
        fleet.prod.put(gpu_node("d"))
        assert await early.event() == {"changed": [{"name": "d"}]}
        async with subscribed(fleet.gateway, text) as late:
            [error] = (await late.message())["payload"]
        assert error["extensions"]["code"] == "LIMIT_EXCEEDED"
        fleet.prod.put(gpu_node("e"))
        assert await early.event() == {"changed": [{"name": "e"}]}
