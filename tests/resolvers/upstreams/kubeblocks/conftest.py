import pytest

from gateway.demo import objects
from gateway.demo.kubeblocks.bodies import CLASS_LABEL, Database
from gateway.demo.kubeblocks.simulator import KubeBlocksSimulator
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.gateway import running_gateway


def reservation(name, resource_class, node, phase, cpu, **more):
    labels = {CLASS_LABEL: resource_class} if resource_class else {}
    return objects.reservation(
        name, cpu=cpu, memory=f"{cpu}Gi", node=node, phase=phase, labels=labels, **more
    )


@pytest.fixture
async def kubernetes():
    terms = {"ttl": "48h", "allocatePolicy": "Restricted", "preAllocation": False}
    used = {"cpu": "1500m", "memory": "1Gi"}
    given = [
        objects.node("a", ip="10.0.0.1"),
        objects.node("b", ip="10.0.0.2", unschedulable=True),
        reservation("orders", "database", "a", "Available", 4, allocated=used, spec=terms),
        reservation("users", "database", "b", "Available", 2),
        reservation("expired", "business", "b", "Failed", 8),
        reservation("plain", None, "a", "Available", 1),
    ]
    async with KubernetesSimulator(given, crds=["reservations"]) as simulator:
        yield simulator


@pytest.fixture
async def cloud(kubernetes):
    databases = [
        Database(
            "orders", "shop", "mysql", "Running", "koord-scheduler", resource_class="database"
        ),
        Database("orders", "lab"),
        Database("elsewhere", "shop", environment="staging"),
    ]
    async with KubeBlocksSimulator(kubernetes, databases) as simulator:
        yield simulator


@pytest.fixture
def start(kubernetes, cloud, tmp_path):
    """Starts a gateway. Keyword arguments replace blocks of its one cluster."""
    kubeconfig = str(kubernetes.write_kubeconfig(tmp_path / "kubeconfig"))

    def start(settings=None, **blocks):
        cluster = {"name": "prod", "kubernetes": {"kubeconfig": kubeconfig}}
        cluster |= {"kubeblocks": cloud.settings} | blocks
        cache = {"ttl": "1h", "timeout": 30}
        return running_gateway({"cache": cache, "clusters": [cluster], **(settings or {})})

    return start


@pytest.fixture
def ask(start):
    """One query of the cluster, on a new gateway."""

    async def ask(selection, **blocks):
        async with start(**blocks) as gateway:
            return (await gateway.data(f'{{ cluster(id: "prod") {{ {selection} }} }}'))["cluster"]

    return ask
