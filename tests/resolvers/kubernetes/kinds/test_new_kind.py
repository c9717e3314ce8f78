"""A kind needs one module and one line in the registry."""

import json

import pytest

from gateway.demo.faults import Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod
from resolvers.kubernetes.kinds import KINDS
from tests.resolvers.kubernetes.kinds.widget import COUNT_BY_COLOUR, WIDGETS
from tests.support.gateway import eventually
from tests.support.one_cluster import gateway_over

MALFORMED = "{ findings(kinds: [MALFORMED_RECORD]) { items { message } } }"


@pytest.fixture(autouse=True)
def registered():
    KINDS.append(WIDGETS)
    yield
    KINDS.remove(WIDGETS)


@pytest.fixture
async def server(registered):
    async with KubernetesSimulator([node("n"), widget("a", "red")]) as simulator:
        yield simulator


@pytest.fixture
def kubernetes(server, tmp_path):
    return {"kubeconfig": str(server.write_kubeconfig(tmp_path / "kubeconfig"))}


def widget(name, colour, version="v1"):
    body = {"spec": {"colour": colour}} if version == "v1" else {"paint": colour}
    head = {"apiVersion": f"example.com/{version}", "kind": "Widget"}
    return head | {"metadata": {"name": name, "namespace": "toys"}} | body


def snapshot(gateway):
    return gateway.fleet.clusters["test"].mirror.snapshot


def colours(gateway):
    widgets = snapshot(gateway)[WIDGETS]
    return None if widgets is None else {key: each.colour for key, each in widgets.items()}


async def test_it_is_watched_and_indexed(server, kubernetes):
    async with gateway_over(kubernetes) as gateway:
        assert colours(gateway) == {"toys/a": "red"}
        notices = gateway.fleet.changes.version
        server.put(widget("b", "blue"))
        server.put(widget("c", "blue"))
        server.delete("widgets", "a", "toys")
        await eventually(lambda: colours(gateway) == {"toys/b": "blue", "toys/c": "blue"})
        assert snapshot(gateway)[COUNT_BY_COLOUR] == {"blue": 2}
        assert gateway.fleet.changes.version > notices


async def test_a_malformed_one_is_a_finding(server, kubernetes):
    server.put(widget("b", 7))
    async with gateway_over(kubernetes) as gateway:
        [finding] = (await gateway.data(MALFORMED))["findings"]["items"]
    assert "Widget toys/b" in finding["message"]


async def test_it_is_checkpointed(server, kubernetes, redis_server):
    shared = {"redis": {"url": redis_server.url}, "mirror": {"checkpoint_interval": 0.05}}
    with redis_server.client() as redis:
        async with gateway_over(kubernetes, **shared):
            await eventually(lambda: redis.keys("fleetgraph:checkpoint:*:widgets"))
    await server.stop()
    async with gateway_over(kubernetes, **shared) as gateway:
        assert colours(gateway) == {"toys/a": "red"}


async def test_it_is_read_from_a_saved_file_in_any_of_its_versions(tmp_path):
    objects = [node("n"), widget("a", "red"), widget("b", "blue", "v1beta1")]
    (path := tmp_path / "saved.json").write_text(json.dumps(objects))
    async with gateway_over({"files": [str(path)]}) as gateway:
        assert colours(gateway) == {"toys/a": "red", "toys/b": "blue"}


async def test_discovery_finds_another_version_that_it_reads(server, kubernetes):
    async with gateway_over(kubernetes) as gateway:
        server.delete("widgets", "a", "toys")
        server.serve_as("widgets", "v1beta1")
        server.put(widget("b", "blue", "v1beta1"))
        await eventually(lambda: colours(gateway) == {"toys/b": "blue"})


async def test_absent_is_empty_and_forbidden_is_unknown_and_neither_touches_nodes(
    server, kubernetes
):
    server.put(pod("p", node="n"))
    server.fault = Status(403, only="list widgets")
    query = "{ clusterNodes { totalCount degradedSources { id } } sources { state } }"
    for expected in (None, {}):
        async with gateway_over(kubernetes) as gateway:
            assert colours(gateway) == expected
            assert await gateway.query(query) == {
                "data": {
                    "clusterNodes": {"totalCount": 1, "degradedSources": []},
                    "sources": [{"state": "FRESH"}] * 3,
                }
            }
        server.remove_crd("widgets")
