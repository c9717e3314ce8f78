"""A kind that the gateway may do without, on the simulator."""

from gateway.demo.faults import Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node
from tests.support.clock import ManualClock
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over

CALL = "list resourceslices"


async def test_a_forbidden_kind_that_then_fails_otherwise_still_degrades_nothing(tmp_path):
    clock = ManualClock()
    query = "{ sources { kind state } clusterNodes { degradedSources { id } } }"
    async with KubernetesSimulator([node("n")]) as server:
        server.fault = Status(403, only=CALL)
        kubernetes = {"kubeconfig": str(server.write_kubeconfig(tmp_path / "kubeconfig"))}
        async with gateway_over(kubernetes, clock=clock) as gateway:
            before, calls = await gateway.data(query), server.calls[CALL]
            server.fault = Status(503, only=CALL)
            await eventually(clock.ticking(lambda: server.calls[CALL] >= calls + 3), interval=0.1)
            assert await gateway.data(query) == before
    assert before["clusterNodes"] == {"degradedSources": []}
