"""On a real API server, with Koordinator's CRD where it is at hand. kubectl reads back."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from gateway.demo import objects
from resolvers.core.duration import SECOND, parse_duration
from tests.support.gateway import eventually, running_gateway
from tests.support.writes import (
    EVERY_CALL,
    ZONE,
    cordon,
    create,
    delete,
    mutate,
    refusals,
    reservation_names,
    reserve,
    seeded,
    succeed,
    uncordon,
    update,
)


def gateway_over(kubernetes):
    return running_gateway(
        {"writes": True, "clusters": [{"name": "prod", "kubernetes": kubernetes}]}
    )


@pytest.fixture
async def gateway(api_server):
    api_server.create(*seeded())
    async with gateway_over(api_server.settings) as gateway:
        yield gateway


@pytest.fixture
def kubectl_get(api_server):
    return lambda *what: json.loads(api_server.kubectl("get", *what, "-o", "json"))


async def test_every_input_survives_the_crd(gateway, kubectl_get):
    controller = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "u-1"}
    terms = {
        "owners": [
            {"labels": "app=trainer,tier in (a,b),!debug", "namespace": "ml"},
            {"podName": "solo", "controller": controller},
        ],
        "ttl": "7d",
        "allocateOnce": False,
        "preAllocation": True,
        "allocatePolicy": "RESTRICTED",
        "resourceClass": "DATABASE",
        "labels": [{"key": "team", "value": "vision"}],
    }
    requests = {"cpu": 1.5, "memory": "1.5Gi", "gpus": 2}
    requests["other"] = [{"name": "rdma/hca", "quantity": 1}]
    tolerations = [{"key": "gpu"}, {"key": "team", "value": "vision", "effect": "NO_SCHEDULE"}]
    place = {"node": "node:prod/a", "nodeSelector": f"{ZONE}=one,!spot", "tolerations": tolerations}
    payload = await succeed(gateway, create("full", requests, terms, **place))

    assert payload["reservation"]["phase"] == "PENDING"
    assert payload["reservation"]["requestedNode"] == {"name": "a"}
    stored = kubectl_get("reservation", "full")
    labels = {"team": "vision", "fleetgraph/resource-class": "database"}
    assert stored["metadata"]["labels"] == labels
    devices = {"nvidia.com/gpu": "2", "rdma/hca": "1"}
    resources = {"requests": {"cpu": "1500m", "memory": "1536Mi", **devices}, "limits": devices}
    rules = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "spot", "operator": "DoesNotExist"}]}]
    }
    assert stored["spec"].pop("template")["spec"] == {
        "schedulerName": "koord-scheduler",
        "nodeName": "a",
        "containers": [{"name": "reserved", "resources": resources}],
        "nodeSelector": {ZONE: "one"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": rules}},
        "tolerations": [
            {"key": "gpu", "operator": "Exists"},
            {"key": "team", "operator": "Equal", "value": "vision", "effect": "NoSchedule"},
        ],
    }
    expressions = [
        {"key": "tier", "operator": "In", "values": ["a", "b"]},
        {"key": "debug", "operator": "DoesNotExist"},
    ]
    selector = {"matchLabels": {"app": "trainer"}, "matchExpressions": expressions}
    assert stored["spec"] == {
        "owners": [
            {"labelSelector": selector, "object": {"namespace": "ml"}},
            {"object": {"name": "solo"}, "controller": controller},
        ],
        "ttl": "168h0m0s",
        "allocateOnce": False,
        "preAllocation": True,
        "allocatePolicy": "Restricted",
    }
    assert refusals(await mutate(gateway, create("full"))) == [("ALREADY_EXISTS", "input.name")]


async def test_the_template_is_a_valid_pod_but_for_its_image(gateway, api_server):
    tolerations = [{}, {"key": "a", "value": ""}, {"effect": "NO_EXECUTE"}]
    requests = {"gpus": 1, "memory": "1G", "other": [{"name": "hugepages-2Mi", "quantity": "4Mi"}]}
    call = create(requests=requests, tolerations=tolerations, nodeSelector="a=b,a=c,d>3,e!=f")
    await succeed(gateway, call)
    spec = api_server.get(objects.reservation("new"))["spec"]["template"]["spec"]
    spec["containers"][0]["image"] = "pause"
    pod = {"metadata": {"name": "check"}, "spec": spec}
    response = api_server.http.post("/api/v1/namespaces/default/pods?dryRun=All", json=pod)
    assert response.status_code == 201, response.text


async def test_an_expiry_in_five_days_is_not_capped_at_one(gateway, kubectl_get):
    end = objects.timestamp(datetime.now(UTC) + timedelta(days=5))
    made = await succeed(gateway, create(terms={"expiresAt": end}))
    changed = await succeed(gateway, update(expiresAt=end))
    assert made["reservation"]["expiresAt"] == changed["reservation"]["expiresAt"] == end
    for stored in kubectl_get("reservations")["items"]:
        assert stored["spec"]["expires"] == end
        assert parse_duration(stored["spec"]["ttl"]) >= 5 * 24 * 3600 * SECOND

    assert (await succeed(gateway, update(ttl="0s")))["reservation"]["expiresAt"] is None
    assert "expires" not in kubectl_get("reservation", "held")["spec"]


async def test_dry_runs_show_what_is_unchanged(gateway, kubectl_get):
    before = kubectl_get("nodes,reservations")
    made, changed, deleted, reserved, cordoned, uncordoned = [
        await succeed(gateway, call, dryRun=True) for call in EVERY_CALL
    ]
    assert kubectl_get("nodes,reservations") == before
    assert await reservation_names(gateway) == ["held"]

    assert (made["reservation"], deleted["deletedId"], reserved["reservations"]) == (None, None, [])
    assert reserved["placement"]["fits"]
    assert (cordoned["node"]["schedulable"], uncordoned["node"]["schedulable"]) == (True, False)
    assert changed["reservation"]["ttl"] == "24h0m0s"
    await succeed(gateway, update(ttl="48h"), expectedRevision=changed["reservation"]["revision"])


async def test_a_revision_outlives_status_but_not_an_edit_or_a_namesake(gateway, api_server):
    first = (await succeed(gateway, create()))["reservation"]
    new, conflict = first["id"], [("CONFLICT", "options.expectedRevision")]
    status = objects.reservation_status("Available", "a", {objects.GPU: 2})
    api_server.patch(objects.reservation("new"), {"status": status}, "status")
    edit = update(new, unschedulable=True, owners=[{"labels": ""}], allocateOnce=False)
    second = (await succeed(gateway, edit, expectedRevision=first["revision"]))["reservation"]
    spec = api_server.get(objects.reservation("new"))["spec"]
    assert (spec["unschedulable"], spec["allocateOnce"]) == (True, False)
    assert spec["owners"] == [{"labelSelector": {}}]

    for call in (update(new, ttl="2h"), delete(new)):
        assert refusals(await mutate(gateway, call, expectedRevision=first["revision"])) == conflict
    await succeed(gateway, delete(new), expectedRevision=second["revision"])
    assert api_server.kubectl("get", "reservations", "-o", "name").count("\n") == 1
    await succeed(gateway, create())
    stale = await mutate(gateway, delete(new), expectedRevision=first["revision"])
    assert refusals(stale) == conflict


async def test_of_concurrent_edits_all_land_or_with_one_revision_exactly_one(gateway):
    edits = [update(ttl=f"{hours}h") for hours in range(30, 36)]
    await asyncio.gather(*(succeed(gateway, each) for each in edits))
    now = (await succeed(gateway, update(ttl="1h")))["reservation"]["revision"]
    results = await asyncio.gather(*(mutate(gateway, e, expectedRevision=now) for e in edits))
    assert sorted(len(each["userErrors"]) for each in results) == [0, 1, 1, 1, 1, 1]


async def test_cordon_and_uncordon_are_what_kubectl_does(gateway, api_server, kubectl_get):
    api_server.kubectl("cordon", "b")
    await succeed(gateway, cordon())
    assert (await succeed(gateway, cordon("node:prod/b")))["node"]["schedulable"] is False
    assert (await succeed(gateway, uncordon()))["node"]["schedulable"] is True
    specs = [each["spec"] for each in kubectl_get("nodes")["items"]]
    assert specs == [{"unschedulable": True}, {"unschedulable": True}, {}]


async def test_capacity_is_reserved_once(gateway, kubectl_get):
    await succeed(gateway, reserve(3))
    pinned = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]["nodeName"]
        for each in kubectl_get("reservations")["items"]
    }
    assert pinned == {"held": "b", "job-0": "b", "job-1": "a", "job-2": "a"}
    again = await mutate(gateway, reserve(1, prefix="more"))
    assert refusals(again) == [("INSUFFICIENT_CAPACITY", "input.placement")]


async def test_a_malformed_reservation_can_be_mended_or_deleted(gateway, api_server):
    api_server.create(*(objects.reservation(name, cpu=1, spec={"ttl": "7d"}) for name in "xy"))
    await succeed(gateway, update("reservation:prod/x", ttl="7d"))
    await succeed(gateway, delete("reservation:prod/y"))
    assert await reservation_names(gateway) == ["held", "x"]
    assert "/y" not in api_server.kubectl("get", "reservations", "-o", "name")


async def test_a_reservation_that_a_finalizer_keeps_is_shown_until_it_goes(gateway, api_server):
    held = objects.reservation("held")
    api_server.patch(held, {"metadata": {"finalizers": ["example.com/keep"]}})
    try:
        await succeed(gateway, delete())
        assert await reservation_names(gateway) == ["held"]
    finally:
        api_server.patch(held, {"metadata": {"finalizers": None}})

    async def has_gone():
        assert await reservation_names(gateway) == []

    await eventually(has_gone)


async def test_a_missing_permission_is_named(api_server, tmp_path):
    api_server.create(*seeded())
    nobody = {"token": api_server.token, "as": "may-not-write"}
    kubeconfig = api_server.write_kubeconfig(tmp_path / "kubeconfig", nobody)
    async with gateway_over({"kubeconfig": str(kubeconfig)}) as gateway:
        for call in EVERY_CALL:
            [error] = (await mutate(gateway, call))["userErrors"]
            assert error["code"] == "UPSTREAM_REJECTED"
            assert "is forbidden" in error["message"]
            assert "grant the gateway's user this permission" in error["message"]
