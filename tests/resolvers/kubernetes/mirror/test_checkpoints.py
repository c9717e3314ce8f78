"""A replica starts from what another saved in Redis."""

import asyncio

import msgspec
import pytest

from gateway.demo import simulated_upstreams
from gateway.demo.devices import allocated_claim
from gateway.demo.faults import Frozen
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod
from resolvers.kubernetes.kinds import KINDS, NODES, PODS
from resolvers.kubernetes.mirror import checkpoint
from resolvers.model.pod import Pod
from tests.support.gateway import eventually, running_gateway
from tests.support.one_cluster import (
    kubernetes_source,
    node_names,
    until_nodes_are,
    until_state_is,
)

OFTEN = {"checkpoint_interval": 0.05}


@pytest.fixture
def redis(redis_server, monkeypatch):
    monkeypatch.setattr(checkpoint, "_READ_SECONDS", 30)
    with redis_server.client() as client:
        yield client


@pytest.fixture
def shared(redis_server):
    return {"redis": {"url": redis_server.url}}


def saved_keys(redis):
    return redis.keys("fleetgraph:checkpoint:*")


@pytest.fixture
def save(server, connect, redis, shared):
    async def save(origin=server):
        async with connect(origin, **shared, mirror=OFTEN):
            await eventually(lambda: len(saved_keys(redis)) == len(KINDS))
        origin.calls.clear()

    return save


async def test_a_restarted_replica_serves_at_once_and_resumes(server, connect, shared, save):
    for number in range(600):  # Two pages, to tell a list from a probe.
        server.put(pod(f"pod-{number}", node="b"))
    await save()
    server.delete("nodes", "a")
    server.put(node("c"))
    server.fault = Frozen()
    async with connect(**shared, loaded=False) as gateway:
        await until_state_is(gateway, "STALE")
        assert "checkpoint" in (await kubernetes_source(gateway))["message"]
        assert await node_names(gateway) == ["a", "b"]
        await eventually(gateway.is_ready)
        server.fault = None
        await until_nodes_are(gateway, ["b", "c"])
        assert await gateway.data("{ pods { totalCount } }") == {"pods": {"totalCount": 601}}
    assert server.calls["list pods"] == 1


async def test_one_shot_commands_wait_for_the_server(server, connect, shared, save):
    await save()
    server.put(node("c"))
    async with connect(**shared) as gateway:
        assert (await kubernetes_source(gateway))["state"] == "FRESH"
        assert await node_names(gateway) == ["a", "b", "c"]


async def test_a_checkpoint_whose_history_has_expired_is_replaced(server, connect, shared, save):
    await save()
    server.delete("nodes", "a")
    server.compact()
    async with connect(**shared) as gateway:
        assert await node_names(gateway) == ["b"]


async def test_a_fleet_that_is_down_is_restored_record_for_record(redis, shared):
    def records(gateway):
        snapshots = {name: each.mirror.snapshot for name, each in gateway.fleet.clusters.items()}
        return {name: [dict(s[kind]) for kind in KINDS] for name, s in snapshots.items()}

    async with simulated_upstreams() as upstreams:
        share = allocated_claim("share", "gone", ["gpu-0"], consumedCapacity={"memory": "40Gi"})
        upstreams.kubernetes["training"].put(share)
        settings = upstreams.settings | shared | {"mirror": OFTEN}
        async with running_gateway(settings) as gateway:
            live = records(gateway)
            tables = sum(len(each.mirror.tables) for each in gateway.fleet.clusters.values())
            await eventually(lambda: len(saved_keys(redis)) == tables)
        for server in upstreams.kubernetes.values():
            await server.stop()
        async with running_gateway(settings) as gateway:
            assert records(gateway) == live
            response = await gateway.query("{ clusterNodes { totalCount } }")
    assert response["data"] == {"clusterNodes": {"totalCount": 64}}
    assert {each["state"] for each in response["extensions"]["degradedSources"]} == {"STALE"}


async def test_restored_pods_share_what_is_equal(server, connect, shared, save, monkeypatch):
    monkeypatch.setattr("resolvers.kubernetes.mirror.checkpoint._LARGE_SLICE", 3)
    server.delete("pods", "p")
    for number in range(20):
        server.put(pod(f"web-{number}", node="a", cpu=1, labels={"app": "web"}, owner="Job/web"))
    await save()
    await server.stop()
    async with connect(**shared) as gateway:
        pods = list(gateway.fleet.clusters["test"].mirror.snapshot[PODS].values())
    assert len(pods) == 20
    for field in ("amounts", "labels", "constraints", "owner", "namespace", "cluster_id"):
        assert len({id(getattr(each, field)) for each in pods}) == 1, field


async def test_a_checkpoint_keeps_its_age(server, connect, shared, save):
    await save()
    await server.stop()
    async with connect(**shared, cache={"max_stale": "1ms"}) as gateway:
        assert (await kubernetes_source(gateway))["state"] == "UNAVAILABLE"


async def test_replicas_take_turns(connect, redis, shared, monkeypatch):
    saves, real_save = [], checkpoint.Checkpoint._save

    async def counted(self):
        saves.append(self)
        await real_save(self)

    def turns_asked_for():
        return redis.info("commandstats").get("cmdstat_exists", {}).get("calls", 0)

    monkeypatch.setattr(checkpoint.Checkpoint, "_save", counted)
    monkeypatch.setattr("resolvers.cache.redis_client.READ_TIMEOUT", 30)
    redis.config_resetstat()
    async with connect(**shared), connect(**shared):
        await eventually(
            lambda: turns_asked_for() >= 2 * len(KINDS) and len(saved_keys(redis)) == len(KINDS)
        )
    assert len(saves) == len(KINDS)


async def test_a_replica_that_is_cut_off_saves_nothing(server, connect, redis, shared, save):
    await save()
    await server.stop()
    async with connect(**shared, mirror=OFTEN):
        redis.delete(*saved_keys(redis))
        await asyncio.sleep(0.3)
    assert saved_keys(redis) == []


async def starts_empty(gateway_to_be):
    async with gateway_to_be as gateway:
        return (await kubernetes_source(gateway))["state"] == "UNAVAILABLE"


async def test_another_server_of_the_same_name_has_its_own(connect, shared, save):
    await save()
    async with KubernetesSimulator() as other:
        pass
    assert await starts_empty(connect(other, **shared))


async def test_the_authority_tells_servers_at_one_address_apart(connect, redis, shared, save):
    async with KubernetesSimulator([node("a")], token="a-secret-token") as first:
        await save(first)
    assert not await starts_empty(connect(first, **shared))
    first.certificate = KubernetesSimulator(token="other").certificate
    assert await starts_empty(connect(first, **shared))
    assert not any(b"a-secret-token" in key + redis.get(key) for key in saved_keys(redis))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:],
        lambda data: checkpoint._checksum(b"\x01") + b"\x01",
    ],
    ids=["empty", "cut short", "one bit", "another format"],
)
async def test_a_damaged_checkpoint_is_ignored(server, connect, redis, shared, save, damage):
    await save()
    for key in saved_keys(redis):
        redis.set(key, damage(redis.get(key)))
    await server.stop()
    async with connect(**shared) as gateway:
        assert (await kubernetes_source(gateway))["state"] == "UNAVAILABLE"
        await server.start()
        await until_nodes_are(gateway, ["a", "b"])


def test_the_key_changes_with_the_records_shape():
    def pod_type(fields):
        return msgspec.defstruct("Pod", fields, array_like=True)

    def holding(field_type):
        return pod_type([*fields, ("part", msgspec.defstruct("Part", [("size", field_type)]))])

    fields = [(field.name, field.type) for field in msgspec.structs.fields(Pod)]
    shapes = [pod_type(fields), pod_type(fields[::-1]), holding(int), holding(str)]
    assert len(set(map(checkpoint._shape_digest, shapes))) == 4
    assert checkpoint._shape_digest(holding(int)) == checkpoint._shape_digest(holding(int))


async def test_another_release_is_served_but_not_resumed(
    server, connect, shared, save, monkeypatch
):
    await save()
    monkeypatch.setattr(checkpoint, "_release", lambda: "the next")
    server.fault = Frozen()
    async with connect(**shared, loaded=False) as gateway:
        await until_state_is(gateway, "STALE")
        assert gateway.fleet.clusters["test"].mirror.table(NODES).version is None
        server.fault = None
        await until_nodes_are(gateway, ["a", "b"])
