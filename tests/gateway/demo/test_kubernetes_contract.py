"""Each test runs against a real API server and against the simulator."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

import httpx
import pytest

from gateway.demo import objects
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.api_server import ApiServer

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
KOORDINATOR = "/apis/scheduling.koordinator.sh/v1alpha1"
RESERVATIONS = f"{KOORDINATOR}/reservations"
MANAGED = "/apis/clusters.clusternet.io/v1beta1/namespaces/default/managedclusters"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Api:
    def __init__(self, http, compact):
        self.http = http
        self.compact = compact

    async def get(self, path, **params):
        return checked(await self.http.get(path, params=params))

    async def create(self, path, body):
        return checked(await self.http.post(path, json=body), 201)

    async def patch(self, path, changes, **params):
        merge = {"content-type": "application/merge-patch+json"}
        return await self.http.patch(path, json=changes, params=params, headers=merge)

    async def delete(self, path, options=None, **params):
        return await self.http.request("DELETE", path, json=options, params=params)

    async def version(self, path):
        return (await self.get(path))["metadata"]["resourceVersion"]

    @asynccontextmanager
    async def watch(self, path, **params):
        async with self.http.stream("GET", path, params={"watch": "true", **params}) as response:
            assert response.status_code == 200
            yield (json.loads(line) async for line in response.aiter_lines())


def checked(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def status_and_reason(response):
    body = response.json()
    assert (body["kind"], body["code"]) == ("Status", response.status_code)
    return response.status_code, body["reason"]


def names(listed):
    return [item["metadata"]["name"] for item in listed["items"]]


async def take(events, count):
    return [await anext(events) for _ in range(count)]


def summary(events):
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def client(url, token, trusted):
    context = ssl.create_default_context(cadata=trusted)
    context.check_hostname = False
    headers = {"authorization": f"Bearer {token}"}
    return httpx.AsyncClient(
        base_url=url, headers=headers, verify=context, timeout=60, trust_env=False
    )


@pytest.fixture(scope="module")
def uncached_server(tmp_path_factory):
    """Only without its watch cache does a real server notice a compaction at once."""
    with ApiServer(tmp_path_factory.mktemp("contract"), watch_cache=False) as server:
        yield server


@pytest.fixture(params=["simulator", "real"])
def real_server(request):
    if request.param == "simulator":
        return None
    server = request.getfixturevalue("uncached_server")
    server.wipe()
    return server


@pytest.fixture
async def api(real_server):
    if real := real_server:
        async with client(real.url, real.token, real.ca_file.read_text()) as http:
            yield Api(http, real.etcd.compact)
    else:
        async with (
            KubernetesSimulator(token="secret") as simulator,
            client(simulator.url, "secret", simulator.certificate.decode()) as http,
        ):
            yield Api(http, simulator.compact)


async def test_a_wrong_token_is_refused(api):
    response = await api.http.get(NODES, headers={"authorization": "Bearer wrong"})
    assert status_and_reason(response) == (401, "Unauthorized")


async def test_discovery_names_a_groups_resources(api):
    resources = (await api.get(KOORDINATOR))["resources"]
    found = next(each for each in resources if each["name"] == "reservations")
    assert (found["kind"], found["namespaced"]) == ("Reservation", False)
    assert (await api.http.get("/apis/absent.example.com/v1")).status_code == 404


async def test_the_server_names_its_version(api):
    version = await api.get("/version")
    assert version["gitVersion"].startswith(f"v1.{version['minor']}.")


async def test_only_items_of_custom_kinds_name_their_kind(api):
    await api.create(NODES, objects.node("a"))
    await api.create(RESERVATIONS, objects.reservation("r", cpu=1))
    nodes, reservations = await api.get(NODES), await api.get(RESERVATIONS)
    assert (nodes["kind"], nodes["items"][0].get("kind")) == ("NodeList", None)
    assert reservations["items"][0]["kind"] == "Reservation"


async def test_pages_are_sorted_and_share_the_first_ones_snapshot(api):
    for name in "cadb":
        await api.create(NODES, objects.node(name))
    first = await api.get(NODES, limit=3)
    checked(await api.delete(f"{NODES}/d"))
    await api.create(NODES, objects.node("e"))
    second = await api.get(NODES, limit=3, **{"continue": first["metadata"]["continue"]})
    assert (names(first), names(second)) == (["a", "b", "c"], ["d"])
    assert second["metadata"] == {"resourceVersion": first["metadata"]["resourceVersion"]}


async def test_an_expired_version_is_410_for_a_page_and_an_error_event_for_a_watch(api):
    for name in "ab":
        await api.create(NODES, objects.node(name))
    page = (await api.get(NODES, limit=1))["metadata"]
    for name in "cd":
        await api.create(NODES, objects.node(name))
    api.compact()
    response = await api.http.get(NODES, params={"limit": 1, "continue": page["continue"]})
    assert status_and_reason(response) == (410, "Expired")
    async with api.watch(NODES, resourceVersion=page["resourceVersion"]) as events:
        [event] = [event async for event in events]
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


async def test_a_watch_replays_from_its_version_and_then_follows(api):
    await api.create(NODES, objects.node("before"))
    version = await api.version(NODES)
    await api.create(NODES, objects.node("a"))
    async with api.watch(NODES, resourceVersion=version) as events:
        checked(await api.patch(f"{NODES}/a", {"spec": {"unschedulable": True}}))
        checked(await api.delete(f"{NODES}/a"))
        received = await take(events, 3)
    assert summary(received) == [("ADDED", "a"), ("MODIFIED", "a"), ("DELETED", "a")]
    assert {event["object"]["kind"] for event in received} == {"Node"}
    versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in received]
    assert int(version) < versions[0] < versions[1] < versions[2]


async def test_a_watch_without_a_version_begins_with_everything_and_ends_at_its_timeout(api):
    await api.create(NODES, objects.node("a"))
    async with asyncio.timeout(60), api.watch(NODES, timeoutSeconds=1) as events:
        assert summary([event async for event in events]) == [("ADDED", "a")]


async def test_a_pod_that_finishes_leaves_the_selection_as_it_last_matched(api):
    for name in "ab":
        await api.create(PODS, objects.pod(name, node="n", cpu=1))
    version = await api.version(PODS)
    async with api.watch(
        "/api/v1/pods", resourceVersion=version, fieldSelector=UNFINISHED
    ) as events:
        done = checked(await api.patch(f"{PODS}/a/status", {"status": {"phase": "Succeeded"}}))
        [event] = await take(events, 1)
    assert (event["type"], event["object"]["status"]["phase"]) == ("DELETED", "Pending")
    assert event["object"]["metadata"]["resourceVersion"] == done["metadata"]["resourceVersion"]
    assert names(await api.get("/api/v1/pods", fieldSelector=UNFINISHED)) == ["b"]


async def test_selectors(api):
    await api.create(NODES, objects.node("a", labels={"gpu": "on"}))
    await api.create(NODES, objects.node("b"))
    assert names(await api.get(NODES, labelSelector="gpu!=on")) == ["b"]
    response = await api.http.get(PODS, params={"fieldSelector": "spec.colour=red"})
    assert status_and_reason(response) == (400, "BadRequest")


async def test_only_a_nodes_status_survives_creation(api):
    node = await api.create(NODES, objects.node("a", gpus=8))
    pod = await api.create(PODS, objects.pod("p", node="a", gpus=1, owner="Job/train"))
    held = objects.reservation("r", gpus=1, node="a", phase="Available")
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == "8"
    assert pod["status"]["phase"] == "Pending"
    assert "status" not in await api.create(RESERVATIONS, held)
    assert "status" not in await api.create(MANAGED, objects.managed_cluster("m"))


async def test_a_reservation_gets_its_defaults_even_beside_expires(api):
    given = objects.reservation("r", cpu=1, spec={"expires": "2100-01-01T00:00:00Z"})
    del given["spec"]["allocateOnce"]
    created = await api.create(RESERVATIONS, given)
    assert created["spec"] == given["spec"] | {"ttl": "24h", "allocateOnce": True}


@pytest.mark.parametrize(
    ("name", "spec", "field"),
    [
        ("Not_A_Name", {}, "metadata.name"),
        ("r", {"owners": []}, "spec.owners"),
        ("r", {"allocatePolicy": ""}, "spec.allocatePolicy"),
    ],
)
async def test_an_invalid_reservation_names_its_field(api, name, spec, field):
    response = await api.http.post(RESERVATIONS, json=objects.reservation(name, spec=spec))
    assert status_and_reason(response) == (422, "Invalid")
    assert field in [cause.get("field") for cause in response.json()["details"]["causes"]]


async def test_a_taken_name_and_a_missing_object(api):
    await api.create(NODES, objects.node("a"))
    assert status_and_reason(await api.http.post(NODES, json=objects.node("a"))) == (
        409,
        "AlreadyExists",
    )
    assert status_and_reason(await api.http.get(f"{NODES}/b")) == (404, "NotFound")
    assert status_and_reason(await api.delete(f"{RESERVATIONS}/b")) == (404, "NotFound")


async def test_generation_follows_the_spec_alone(api):
    path = f"{RESERVATIONS}/r"
    created = await api.create(RESERVATIONS, objects.reservation("r", cpu=1))
    steps = [
        created,
        checked(await api.patch(f"{path}/status", {"status": {"phase": "Available"}})),
        checked(await api.patch(path, {"metadata": {"labels": {"a": "b"}}})),
        checked(await api.patch(path, {"spec": {"ttl": "1h"}, "status": {"phase": "Failed"}})),
    ]
    assert [step["metadata"]["generation"] for step in steps] == [1, 1, 1, 2]
    assert steps[-1]["status"] == {"phase": "Available"}


async def test_a_merge_patch_removes_nulls_and_keeps_the_version_when_nothing_changes(api):
    await api.create(NODES, objects.node("a", labels={"x": "1", "y": "2"}))
    changes = {"metadata": {"labels": {"x": None}}}
    once, twice = [checked(await api.patch(f"{NODES}/a", changes)) for _ in range(2)]
    assert once["metadata"]["labels"].keys() & {"x", "y"} == {"y"}
    assert once["metadata"]["resourceVersion"] == twice["metadata"]["resourceVersion"]


async def test_a_write_from_an_old_version_conflicts(api):
    path = f"{RESERVATIONS}/r"
    old = await api.create(RESERVATIONS, objects.reservation("r", cpu=1))
    edited = old | {"spec": old["spec"] | {"ttl": "2h"}}
    assert checked(await api.http.put(path, json=edited))["spec"]["ttl"] == "2h"
    stale = {"metadata": {"resourceVersion": old["metadata"]["resourceVersion"]}}
    assert status_and_reason(await api.http.put(path, json=old)) == (409, "Conflict")
    assert status_and_reason(await api.patch(path, stale | {"spec": {"ttl": "3h"}})) == (
        409,
        "Conflict",
    )
    assert status_and_reason(await api.http.put(path, json=objects.reservation("r"))) == (
        422,
        "Invalid",
    )


async def test_a_delete_is_for_the_uid_that_it_names(api):
    path = f"{RESERVATIONS}/r"
    uid = (await api.create(RESERVATIONS, objects.reservation("r", cpu=1)))["metadata"]["uid"]
    other = {"preconditions": {"uid": objects.stable_uid("other")}}
    assert status_and_reason(await api.delete(path, other)) == (409, "Conflict")
    checked(await api.delete(path, {"preconditions": {"uid": uid}}))
    assert names(await api.get(RESERVATIONS)) == []


async def test_dry_runs_store_nothing(api):
    path, dry = f"{RESERVATIONS}/r", {"dryRun": "All"}
    tried = await api.http.post(RESERVATIONS, json=objects.reservation("r", cpu=1), params=dry)
    assert checked(tried, 201)["spec"]["ttl"] == "24h"
    created = await api.create(RESERVATIONS, objects.reservation("r", cpu=1))
    assert checked(await api.patch(path, {"spec": {"ttl": "1h"}}, **dry))["spec"]["ttl"] == "1h"
    checked(await api.delete(path, **dry))
    checked(await api.delete(path, {"dryRun": ["All"]}))
    assert await api.get(path) == created


async def test_a_delete_with_a_body_ignores_dry_run_in_the_query(api):
    await api.create(RESERVATIONS, objects.reservation("r", cpu=1))
    options = {"kind": "DeleteOptions", "apiVersion": "v1"}
    checked(await api.delete(f"{RESERVATIONS}/r", options, dryRun="All"))
    assert names(await api.get(RESERVATIONS)) == []


async def test_config_maps_and_secrets(api):
    base = "/api/v1/namespaces/default"
    await api.create(f"{base}/configmaps", objects.config_map("status", {"status": "Running"}))
    await api.create(f"{base}/secrets", objects.secret("deployer", {"token": "abc"}))
    assert (await api.get(f"{base}/configmaps/status"))["data"] == {"status": "Running"}
    assert (await api.get(f"{base}/secrets/deployer"))["data"] == {"token": "YWJj"}
