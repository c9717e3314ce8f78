"""A cluster with a simulated provider, to ask what scaling up would take."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from gateway.demo.autoscaler.simulator import AutoscalerSimulator
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node
from tests.support.demo import FEW_KINDS
from tests.support.gateway import running_gateway

SCALE_UP = """query($input: PlacementInput!) { placement(input: $input) { options { scaleUp {
  nodeGroup { name } nodesToAdd nodesComing withinMaxSize hourlyPrice } } } }"""
IN_FULL = """query($input: PlacementInput!) { placement(input: $input) { options {
  certainty minReplicas maxReplicas unknownScaleUp { nodeGroup { name } reason } scaleUp {
    nodeGroup { name } instanceType nodesToAdd nodesComing withinMaxSize hourlyPrice warnings
  } } } }"""


def machine(name, **options):
    return node(name, provider_id=f"sim://{name}", **{"gpus": 8, **options})


def aged(node, minutes=60):
    joined = datetime.now(UTC) - timedelta(minutes=minutes)
    node["metadata"]["creationTimestamp"] = joined.strftime("%Y-%m-%dT%H:%M:%SZ")
    return node


async def advice(gateway, **question):
    """Each option as its group, nodes to add and nodes coming. None where that is not known."""
    options = (await option_of(gateway, **question))["scaleUp"]
    return options and [
        (o["nodeGroup"]["name"], o["nodesToAdd"], o["nodesComing"]) for o in options
    ]


async def option_of(gateway, **question):
    return (await gateway.data(IN_FULL, {"input": question}))["placement"]["options"][0]


@asynccontextmanager
async def cloud_site(folder, objects=(), **settings):
    """Yields the provider, and a function that starts a gateway with these further settings."""
    async with (
        KubernetesSimulator(objects, crds=FEW_KINDS) as kubernetes,
        AutoscalerSimulator(kubernetes) as provider,
    ):
        provider.cloud.boot_seconds = 3600
        cluster = {
            "name": "c",
            "kubernetes": {"kubeconfig": str(kubernetes.write_kubeconfig(folder / "config"))},
            "autoscaler": {"address": provider.address, **settings},
        }
        common = {"clusters": [cluster], "cache": {"timeout": "20s"}}
        yield provider, lambda **more: running_gateway(common | more)


@asynccontextmanager
async def site(folder, objects=(), **settings):
    """Yields the cloud, and a function that starts a gateway and asks it."""
    async with cloud_site(folder, objects, **settings) as (provider, start):

        async def ask(**question):
            async with start() as gateway:
                data = await gateway.data(SCALE_UP, {"input": question})
            options = data["placement"]["options"][0]["scaleUp"]
            return [(each.pop("nodeGroup")["name"], *each.values()) for each in options]

        yield provider, ask
