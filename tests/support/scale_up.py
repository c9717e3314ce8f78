"""A cluster with a simulated provider, to ask what scaling up would take."""

from contextlib import asynccontextmanager

from gateway.demo.autoscaler.simulator import AutoscalerSimulator
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node
from tests.support.gateway import running_gateway

SCALE_UP = """query($input: PlacementInput!) { placement(input: $input) { options { scaleUp {
  nodeGroup { name } nodesToAdd nodesComing withinMaxSize hourlyPrice } } } }"""


def machine(name, **options):
    return node(name, provider_id=f"sim://{name}", **{"gpus": 8, **options})


@asynccontextmanager
async def site(folder, objects=(), **settings):
    """Yields the cloud, and a function that starts a gateway and asks it."""
    async with (
        KubernetesSimulator(objects) as kubernetes,
        AutoscalerSimulator(kubernetes) as provider,
    ):
        cluster = {
            "name": "c",
            "kubernetes": {"kubeconfig": str(kubernetes.write_kubeconfig(folder / "config"))},
            "autoscaler": {"address": provider.address, **settings},
        }

        async def ask(**question):
            async with running_gateway({"clusters": [cluster]}) as gateway:
                data = await gateway.data(SCALE_UP, {"input": question})
            options = data["placement"]["options"][0]["scaleUp"]
            return [(each.pop("nodeGroup")["name"], *each.values()) for each in options]

        yield provider, ask
