"""A version that cannot be read is never taken for "no objects"."""

import json

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod, reservation
from tests.support.one_cluster import gateway_over

QUERY = """{ capacity { overall { total { gpu } free { gpu } } }
  reservations { degradedSources { kind state message } } }"""
OBJECTS = [node("n", gpus=8), pod("p", node="n")]
HELD = reservation("r", gpus=8, node="n", phase="Available")


async def assert_unknown(kubernetes, reason):
    async with gateway_over(kubernetes) as gateway:
        data = await gateway.data(QUERY)
    assert data["capacity"]["overall"] == {"total": {"gpu": 8}, "free": None}
    message = f"reservations: they are {reason}, and only v1alpha1 can be read"
    assert data["reservations"]["degradedSources"] == [
        {"kind": "KOORDINATOR", "state": "UNAVAILABLE", "message": message}
    ]


async def test_served_in_another_version(tmp_path):
    async with KubernetesSimulator([*OBJECTS, HELD]) as server:
        server.serve_as("reservations", "v2")
        kubeconfig = server.write_kubeconfig(tmp_path / "kubeconfig")
        await assert_unknown({"kubeconfig": str(kubeconfig)}, "served as v2")


async def test_saved_in_another_version(tmp_path):
    later = HELD | {"apiVersion": "scheduling.koordinator.sh/v2"}
    (path := tmp_path / "saved.json").write_text(json.dumps([*OBJECTS, later]))
    await assert_unknown({"files": [str(path)]}, "saved as v2")
