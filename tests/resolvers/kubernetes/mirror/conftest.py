import pytest

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod
from tests.support.one_cluster import gateway_over


@pytest.fixture
async def server():
    objects = [node("a", gpus=8), node("b", gpus=8), pod("p", node="a", gpus=3)]
    async with KubernetesSimulator(objects) as simulator:
        yield simulator


@pytest.fixture
def connect(server, tmp_path):
    def connect(to=server, **settings):
        path = to.write_kubeconfig(tmp_path / "kubeconfig")
        return gateway_over({"kubeconfig": str(path)}, **settings)

    return connect
