"""The mirror follows a real API server through changes and outages."""

import asyncio
import json

import pytest

from gateway.demo.objects import managed_cluster, node, pod, reservation
from tests.support.api_server import ApiServer
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over, node_names, until_nodes_are, until_state_is
from tests.support.relay import Relay

NODE = """{ clusterNodes { items {
  schedulable label(key: "team") capacity { requested { gpu } } } } }"""
CUSTOM = "{ reservations { items { name } } managedClusters { items { name } } }"


@pytest.fixture(scope="module")
def shared_bare_server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("bare"), crds=False, watch_cache=False) as server:
        yield server


@pytest.fixture
def bare_server(shared_bare_server):
    """Without CRDs, and without the watch cache, so that compacting etcd ends its history."""
    shared_bare_server.wipe()
    return shared_bare_server


async def until_node_is(gateway, schedulable, label, gpus):
    async def check():
        assert (await gateway.data(NODE))["clusterNodes"]["items"] == [
            {"schedulable": schedulable, "label": label, "capacity": {"requested": {"gpu": gpus}}}
        ]

    await eventually(check)


async def test_changes_made_with_kubectl_appear(api_server):
    api_server.create(node("a", gpus=8))
    async with gateway_over(api_server.settings) as gateway:
        await until_node_is(gateway, True, None, 0)
        api_server.kubectl("annotate", "node", "a", "note=next\u0085line\u2028too")
        api_server.kubectl("label", "node", "a", "team=vision")
        api_server.kubectl("create", "-f", "-", stdin=json.dumps(pod("p", node="a", gpus=3)))
        api_server.kubectl("cordon", "a")
        await until_node_is(gateway, False, "vision", 3)
        api_server.patch(pod("p"), {"status": {"phase": "Succeeded"}}, "status")
        await until_node_is(gateway, False, "vision", 0)
        api_server.kubectl("delete", "node", "a")
        await until_nodes_are(gateway, [])


async def test_through_a_restart_the_last_data_is_served_as_stale(api_server):
    api_server.create(node("a"), node("b"))
    async with gateway_over(api_server.settings) as gateway:
        api_server.process.stop()
        await until_state_is(gateway, "STALE")
        assert await node_names(gateway) == ["a", "b"]
        await asyncio.to_thread(api_server.process.start)
        api_server.delete(node("a"))
        api_server.create(node("c"))
        await until_nodes_are(gateway, ["b", "c"])


async def test_a_node_deleted_in_lost_history_disappears(bare_server, tmp_path):
    version = bare_server.create(node("a"), node("b"))[0]["metadata"]["resourceVersion"]
    async with Relay(bare_server.port) as relay:
        path = bare_server.write_kubeconfig(tmp_path / "config", server=f"https://{relay.address}")
        async with gateway_over({"kubeconfig": str(path)}) as gateway:
            await until_nodes_are(gateway, ["a", "b"])
            relay.cut()
            await until_state_is(gateway, "STALE")
            bare_server.delete(node("a"))
            bare_server.etcd.compact()
            watch = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 30}
            assert (
                bare_server.http.get("/api/v1/nodes", params=watch).json()["object"]["code"] == 410
            )
            relay.mend()
            await until_nodes_are(gateway, ["b"])
            bare_server.create(node("c"))
            await until_nodes_are(gateway, ["b", "c"])


async def test_crds_installed_later_are_picked_up(bare_server):
    async def shows(names):
        listed = {"items": [{"name": name} for name in names]}
        return await gateway.data(CUSTOM) == {"reservations": listed, "managedClusters": listed}

    async with gateway_over(bare_server.settings, mirror={"watch_timeout": 1}) as gateway:
        assert await shows([])
        await asyncio.to_thread(bare_server.install_crds)
        await asyncio.to_thread(bare_server.create, reservation("a", cpu=1), managed_cluster("a"))
        await eventually(lambda: shows(["a"]), timeout=90)
