"""SIGTERM lets what has begun come to its end."""

import asyncio
import socket

from gateway.demo.faults import Frozen
from tests.support.gateway import eventually, gateway_process
from tests.support.pools import (
    SERVING,
    TRAINING,
    add,
    member_names,
    mutate,
    node_ids,
    site_with_pools,
)

AVAILABLE = '{ cluster(id: "other") { availableNodes { name } } }'


def refuses_connections(gateway):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", gateway.client.base_url.port)) != 0


async def test_sigterm_answers_the_reads_and_writes_under_way(tmp_path):
    async with (
        site_with_pools(tmp_path) as site,
        site_with_pools(tmp_path, name="other") as other,
    ):
        clusters = [site.cluster(), other.cluster()]
        settings = site.settings(clusters=clusters, cache={"timeout": 60})
        async with gateway_process(settings) as gateway:
            other.backend.fault = Frozen()
            other.backend.calls.clear()
            reading = asyncio.create_task(gateway.data(AVAILABLE))
            await eventually(lambda: other.backend.calls.total())
            pause = site.backend.pause("insert_members")
            awaited = asyncio.create_task(add(gateway, TRAINING, "e"))
            await pause.reached.wait()

            gateway.process.terminate()
            await eventually(lambda: refuses_connections(gateway))
            other.backend.fault = None
            assert (await reading)["cluster"]["availableNodes"]
            pause.resume.set()
            assert member_names(await awaited) == ["a", "b", "c", "e"]
            assert await gateway.process.wait() == 0


async def test_sigterm_finishes_a_write_whose_caller_has_left(tmp_path):
    async with site_with_pools(tmp_path) as site, gateway_process(site.settings()) as gateway:
        # A move is two calls. Were the process to end now, the node would stay in both pools.
        pause = site.backend.pause("insert_members")
        move = {"from": TRAINING, "to": SERVING, "nodes": node_ids("a")}
        request = asyncio.create_task(mutate(gateway, "poolMoveNodes", move))
        await pause.reached.wait()
        request.cancel()
        gateway.process.terminate()
        await eventually(lambda: refuses_connections(gateway))
        await asyncio.wait([asyncio.create_task(gateway.process.wait())], timeout=0.5)
        pause.resume.set()
        assert await gateway.process.wait() == 0
        assert (site.members(1), site.members(2)) == (["b", "c"], ["a", "d"])
