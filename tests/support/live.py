"""Two small clusters to subscribe to, and a subscriber on a WebSocket."""

import asyncio
import contextlib
import functools
import tempfile
from pathlib import Path
from types import SimpleNamespace

from prometheus_client import REGISTRY

from gateway.demo import objects
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.kubernetes.simulator import write_kubeconfig
from gateway.demo.pools.simulator import PoolSimulator
from schema import build_schema
from tests.support.demo import FEW_KINDS
from tests.support.gateway import eventually, running_gateway
from tests.support.stub_schema import open_socket

shared_schema = functools.cache(build_schema)


def gpu_node(name, labels=None, **options):
    """With the label without which the pool backend does not list it."""
    return objects.node(name, gpus=8, labels={"gpu": "on", **(labels or {})}, **options)


@contextlib.asynccontextmanager
async def small_fleet(*, max_stale="10m", **settings):
    """`prod` has nodes a, b and c, the pool "training" of a, and a reservation; `lab` has x."""
    nodes = [gpu_node(name) for name in "abc"]
    held = objects.reservation("held", gpus=2, node="b", phase="Available")
    async with (
        KubernetesSimulator([*nodes, held], crds=FEW_KINDS) as prod,
        KubernetesSimulator([objects.node("x", gpus=4)], crds=FEW_KINDS) as lab,
        PoolSimulator(prod) as pools,
    ):
        pools.add_pool("training", ["a"])
        with tempfile.TemporaryDirectory() as folder:
            simulators = {"prod": prod, "lab": lab}
            kubeconfig = write_kubeconfig(Path(folder, "kubeconfig"), simulators, "127.0.0.1")
            clusters = [
                {"name": name, "kubernetes": {"kubeconfig": str(kubeconfig), "context": name}}
                for name in simulators
            ]
            clusters[0]["pools"] = {"url": pools.url}
            clusters[1]["clusternet"] = {"cluster_id": "lab-id"}
            cache = {"ttl": "100ms", "max_stale": max_stale}
            settings = {"clusters": clusters, "cache": cache} | settings
            async with running_gateway(settings, schema=shared_schema()) as gateway:
                yield SimpleNamespace(gateway=gateway, prod=prod, lab=lab, pools=pools)


class Subscriber:
    def __init__(self, socket):
        self.socket = socket

    async def message(self):
        return await asyncio.wait_for(self.socket.receive(), 30)

    async def response(self):
        message = await self.message()
        assert message["type"] == "next", message
        return message["payload"]

    async def event(self):
        response = await self.response()
        assert "errors" not in response, response["errors"]
        (event,) = response["data"].values()
        return event

    async def events_until(self, is_last):
        events = [await self.event()]
        while not is_last(events[-1]):
            events.append(await self.event())
        return events


@contextlib.asynccontextmanager
async def subscribed(gateway, query, variables=None, **options):
    async with open_socket(gateway, **options) as socket:
        await socket.send("subscribe", id="1", payload={"query": query, "variables": variables})
        yield Subscriber(socket)


def runs():
    return REGISTRY.get_sample_value("fleetgraph_subscription_runs_total")


async def looked_again(gateway, query=None, shows=None):
    """Waits until the query shows a change, and the one open selection has run over it."""

    async def has_arrived():
        return shows(await gateway.data(query))

    if query:
        await eventually(has_arrived)
    before = runs()
    await eventually(lambda: runs() >= before + 2)
