import json

from gateway.demo import objects
from tests.support.gateway import running_gateway
from tests.support.pools import Site
from tests.support.writes import (
    EVERY_CALL,
    ZONE,
    cordon,
    create,
    delete,
    mutate,
    refusals,
    reserve,
    scripted_cluster,
    seeded,
    update,
)

CONTROLLER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": ""}
TEAM = {"key": "team", "value": "a"}
OTHER_CLASS = {"key": "fleetgraph/resource-class", "value": "business"}
BAD_TERMS = [
    ({"owners": []}, "owners"),
    ({"owners": [{"namespace": "ml"}, {}]}, "owners.1"),
    ({"owners": [{"labels": "rank>3"}]}, "owners.0.labels"),
    ({"owners": [{"namespace": "a.b"}]}, "owners.0.namespace"),
    ({"owners": [{"namespace": ""}]}, "owners.0.namespace"),
    ({"owners": [{"podName": ""}]}, "owners.0.podName"),
    ({"owners": [{"controller": CONTROLLER}]}, "owners.0.controller.uid"),
    ({"ttl": "1h", "expiresAt": "2999-01-01T00:00:00Z"}, "expiresAt"),
    ({"expiresAt": "2001-01-01T00:00:00Z"}, "expiresAt"),
    ({"expiresAt": "9999-12-31T23:59:59Z"}, "expiresAt"),
]
BAD_NEW_TERMS = [
    ({"preAllocation": True}, "preAllocation"),
    ({"resourceClass": "UNKNOWN"}, "resourceClass"),
    ({"resourceClass": "DATABASE", "labels": [OTHER_CLASS]}, "resourceClass"),
    ({"labels": [{"key": "a b", "value": ""}]}, "labels.0.key"),
    ({"labels": [{"key": "team", "value": "研究"}]}, "labels.0.value"),
    ({"labels": [TEAM, TEAM]}, "labels.1.key"),
]
INVALID = [
    *[(create(name), "input.name") for name in ("", "Big", "a/b", "..", "a\n", "x" * 254)],
    *[(reserve(prefix=name), "input.namePrefix") for name in ("", "Big", "x" * 252)],
    *[(create(terms=t), f"input.terms.{field}") for t, field in BAD_TERMS + BAD_NEW_TERMS],
    *[(reserve(terms=t), f"input.terms.{field}") for t, field in BAD_TERMS + BAD_NEW_TERMS],
    *[(update(**changes), f"changes.{field}") for changes, field in BAD_TERMS],
    (create(requests={}), "input.requests"),
    (create(requests={"cpu": 0, "gpus": 0}), "input.requests"),
    (create(requests={"gpus": -1}), "input.requests.gpus"),
    (create(requests={"cpu": "64Gi"}), "input.requests.cpu"),
    (create(requests={"other": [{"name": "cpu", "quantity": 1}]}), "input.requests.other.0.name"),
    (create(node="a"), "input.node"),
    (create(node="node:elsewhere/a"), "input.node"),
    (create(node="node:prod/plain"), "input.requests.gpus"),
    (create(node="node:prod/a", nodeSelector=f"{ZONE}=two"), "input.nodeSelector"),
    (create(tolerations=[{"value": "x"}]), "input.tolerations.0.key"),
    (create(tolerations=[{"key": "gpu", "value": "a b"}]), "input.tolerations.0.value"),
    (update(), "changes"),
    (update(ttl=None), "changes"),
    (update(ttl="1ns"), "changes.ttl"),
    (reserve(0), "input.placement.replicas"),
    (reserve(1001), "input.placement.replicas"),
    (reserve(gpus=0), "input.placement.requests"),
    (reserve(gpus=-1), "input.placement.requests.gpus"),
    (reserve(requests=None), "input.placement.requests"),
    (reserve(requests=None, likePod="pod:prod/default/gone"), "input.placement.likePod"),
    (reserve(sameTopology="a b"), "input.placement.sameTopology"),
    (reserve(tolerations=[{"key": "a b"}]), "input.placement.tolerations.0.key"),
    (reserve(nodes={"ids": ["a"]}), "input.placement.nodes"),
    (reserve(nodes={"clusters": ["elsewhere"]}), "input.placement.nodes"),
    (delete("held"), "id"),
    (delete("reservation:prod/"), "id"),
    (cordon("reservation:prod/held"), "id"),
]
OTHERWISE_REFUSED = [
    (create(cluster="elsewhere"), "NOT_FOUND", "input.cluster"),
    (create(node="node:prod/gone"), "NOT_FOUND", "input.node"),
    (update("reservation:prod/gone", ttl="1h"), "NOT_FOUND", "id"),
    *[
        (delete(f"reservation:prod/{name}"), "NOT_FOUND", "id")
        for name in ("hel", "held/status", "held?x=1", "held#", ".", "../reservations/held")
    ],
    (cordon("node:prod/a/status"), "NOT_FOUND", "id"),
    (update("reservation:prod/ended", ttl="48h"), "CONFLICT", "id"),
    (create(requests={"gpuMemory": "8Gi"}), "NOT_SUPPORTED", "input.requests"),
    (reserve(requests={"gpuCorePercent": 30}), "NOT_SUPPORTED", "input.placement.requests"),
]


async def test_a_refusal_names_the_field_and_sends_no_write(tmp_path):
    ended = objects.reservation("ended", cpu=1, node="a", phase="Failed")
    given = [*seeded(), objects.node("plain"), ended]
    async with scripted_cluster(tmp_path, given) as cluster, cluster.gateway() as gateway:
        for call, code, field in [(c, "INVALID", f) for c, f in INVALID] + OTHERWISE_REFUSED:
            payload = await mutate(gateway, call)
            assert refusals(payload) == [(code, field)], call
            assert not any(value for key, value in payload.items() if key != "userErrors")
        assert cluster.writes == {}


async def test_options_that_cannot_apply_are_refused(cluster, gateway):
    for call in (create(), reserve(), cordon()):
        payload = await mutate(gateway, call, expectedRevision="1")
        assert refusals(payload) == [("INVALID", "options.expectedRevision")]
    for key in ("", "k" * 256):
        payload = await mutate(gateway, delete(), idempotencyKey=key)
        assert refusals(payload) == [("INVALID", "options.idempotencyKey")]
    assert cluster.writes == {}


async def test_a_cluster_without_an_api_server_of_its_own_is_not_supported(tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps({"kind": "List", "apiVersion": "v1", "items": seeded()}))
    async with Site(tmp_path) as site:
        for block in (
            {"kubernetes": {"files": [str(saved)]}},
            {"pools": {"url": site.backend.url}},
        ):
            settings = {"writes": True, "clusters": [{"name": "prod", **block}]}
            async with running_gateway(settings) as gateway:
                for call in EVERY_CALL:
                    assert refusals(await mutate(gateway, call))[0][0] == "NOT_SUPPORTED"


async def test_a_cluster_without_koordinator_takes_no_reservation(tmp_path):
    async with (
        scripted_cluster(tmp_path, [objects.node("a", gpus=8)], crds=()) as cluster,
        cluster.gateway() as gateway,
    ):
        for call in (create(), reserve()):
            assert refusals(await mutate(gateway, call)) == [("NOT_SUPPORTED", "input.cluster")]
