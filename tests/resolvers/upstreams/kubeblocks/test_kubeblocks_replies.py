"""Replies that are odd, partly broken, or hold secrets."""

import logging

import httpx
import jsonschema
import pytest
import yaml

from gateway.demo.faults import Status
from gateway.demo.kubeblocks.bodies import DATABASE_PASSWORD, KUBECONFIG
from gateway.demo.kubeblocks.simulator import SECRET_KEY, TOKEN
from tests.support.leaks import everything_in
from tests.support.shared_data import shared_data

EVERYTHING = """{
  cluster(id: "prod") {
    kubeblocks {
      state
      nodes {
        name status
        reservations {
          resourceClass phase allocatePolicy ttl requests { cpu memory } reservation { name }
        }
      }
      databases { organization status schedulerName reservationResourceClass }
    }
    reservationSummary { schedulerOptions { name } items { resourceClass } }
  }
  findings(kinds: [MALFORMED_RECORD]) { items { message } }
}"""


async def answer(start, cloud, **rewrites):
    """Each rewrite is given the body of the call that it is named for."""
    cloud.rewrite = lambda call, body: rewrites.get(call, len)(body)
    async with start() as gateway:
        data = await gateway.data(EVERYTHING)
    findings = [each["message"] for each in data["findings"]["items"]]
    return data["cluster"]["kubeblocks"], data["cluster"]["reservationSummary"], findings


async def test_unknown_fields_and_values_are_kept_apart_from_known_ones(start, cloud):
    def nodes(body):
        node = body["items"][0]
        node.update(status="Melting", gpus=[{"new": True}])
        [held] = node["koordinatorReservations"]
        held.update(resourceClass="batch", allocatePolicy="Loose", ttl="soon", reservationName=None)
        held["status"]["phase"], held["resources"]["cpu"] = "Paused", "lots"

    environment, summary, findings = await answer(
        start,
        cloud,
        nodes=nodes,
        environment=lambda body: body.update(state="MIGRATING", extra={}),
        database=lambda body: body.update(reservationResourceClass="batch"),
        summary=lambda body: body["items"][0].update(resourceClass="batch"),
    )
    assert (environment["state"], environment["nodes"][0]["status"]) == ("MIGRATING", "Melting")
    assert environment["nodes"][0]["reservations"] == [
        {
            "resourceClass": "UNKNOWN",
            "phase": "UNKNOWN",
            "allocatePolicy": None,
            "ttl": None,
            "requests": {"cpu": None, "memory": 4 * 2**30},
            "reservation": None,
        }
    ]
    assert environment["databases"][0]["reservationResourceClass"] == "UNKNOWN"
    assert (summary["items"], findings) == ([{"resourceClass": "UNKNOWN"}], [])


async def test_null_lists_are_empty(start, cloud):
    environment, summary, findings = await answer(
        start,
        cloud,
        environment=lambda body: body.update(organizations=None),
        nodes=lambda body: body["items"][0].update(koordinatorReservations=None),
        databases=lambda body: body.update(items=None, pageResult=None),
        summary=lambda body: body.update(items=None, schedulerOptions=None),
    )
    assert environment["nodes"][0]["reservations"] == environment["databases"] == findings == []
    assert summary == {"schedulerOptions": [], "items": []}


async def test_bad_records_are_left_out_and_reported(start, cloud):
    def databases(body):
        body["items"][0]["name"] = None
        body["pageResult"]["totalSize"] = 5

    environment, _, findings = await answer(
        start, cloud, nodes=lambda body: body["items"][0].update(hostName=""), databases=databases
    )
    assert [node["name"] for node in environment["nodes"]] == ["b"]
    assert [each["organization"] for each in environment["databases"]] == ["lab"]
    assert len(findings) == 3
    for subject in ("node 1 of the list", "database 1 of the list", "2 of 5 databases"):
        assert any(subject in message for message in findings)


async def test_paging_that_never_ends_is_an_error(start, cloud):
    links = {"next": "/admin/v1/clusters?page=2"}
    cloud.rewrite = lambda _, body: body.update(pageResult=links)
    async with start() as gateway:
        response = await gateway.query(EVERYTHING)
    assert response["data"]["cluster"]["kubeblocks"]["databases"] is None
    assert "never reach a last page" in response["errors"][0]["message"]


@pytest.mark.parametrize("status", [403, 404, 500])
async def test_one_failing_database_fails_alone(start, cloud, status):
    cloud.fault = Status(status, only="database", times=1)
    async with start() as gateway:
        response = await gateway.query("""{
          cluster(id: "prod") { kubeblocks { databases { name schedulingPolicy } } }
        }""")
    databases = response["data"]["cluster"]["kubeblocks"]["databases"]
    assert {each["schedulingPolicy"] for each in databases} == {None, "SoftAntiAffinity"}
    [error] = response["errors"]
    assert f"HTTP {status}" in error["message"]


@pytest.mark.parametrize(
    "challenge",
    [
        'Digest realm="r"',
        'Digest realm="r", nonce="n", algorithm=CRC',
        'Digest realm="r", nonce="n", qop="auth-int"',
    ],
)
async def test_a_challenge_that_cannot_be_answered_is_named(start, cloud, challenge):
    cloud.fault = Status(401, headers={"WWW-Authenticate": challenge})
    async with start() as gateway:
        response = await gateway.query(EVERYTHING)
    assert "its Digest challenge is malformed" in response["errors"][0]["message"]


@pytest.mark.parametrize("trouble", ["none", "another shape", "error body", "wrong key"])
async def test_secrets_reach_no_response_log_or_redis(start, cloud, redis_server, caplog, trouble):
    caplog.set_level(logging.DEBUG)
    block = cloud.settings
    if trouble == "another shape":
        cloud.rewrite = lambda call, body: body.update(schedulerName=[DATABASE_PASSWORD])
    elif trouble == "error body":
        cloud.fault = Status(500, f'{{"code": 500, "message": "{KUBECONFIG}"}}', only="nodes")
    elif trouble == "wrong key":
        block["secret_key"] += "-old"
    async with start({"redis": {"url": redis_server.url}}, kubeblocks=block) as gateway:
        response = await gateway.post(EVERYTHING)
        metrics = await gateway.client.get("/metrics")
    stored = everything_in(redis_server)
    assert ("errors" in response.json()) == (trouble != "none")
    assert (b"mysql" in stored) == (trouble != "wrong key")
    for secret in (KUBECONFIG, DATABASE_PASSWORD, SECRET_KEY):
        assert secret not in response.text + metrics.text + caplog.text
        assert secret.encode() not in stored


@pytest.mark.parametrize("koordinator", [True, False])
async def test_the_simulators_replies_match_the_openapi_file(cloud, koordinator):
    text = shared_data("specs/kubeblocks-admin-openapi-subset.yaml").read_text()
    spec = _as_strict_json_schema(yaml.load(text, yaml.CSafeLoader))
    cloud.koordinator, cloud.page_size = koordinator, 2
    names = {"environmentName": "prod", "orgName": "shop", "clusterName": "orders"}
    headers, bodies = {"Authorization": f"Bearer {TOKEN}"}, ""
    async with httpx.AsyncClient(base_url=cloud.url, trust_env=False, verify=False) as http:
        for path, operations in spec["paths"].items():
            if "get" in operations and path != "/admin/v1/environments":
                reply = await http.get(path.format(**names), headers=headers)
                content = operations["get"]["responses"]["200"]["content"]
                _validate(reply.json(), content["application/json"]["schema"], spec)
                bodies += reply.text
        refused = await http.get("/admin/v1/clusters")
    _validate(refused.json(), {"$ref": "#/components/schemas/APIErrorResponse"}, spec)
    assert len(cloud.calls) == len(cloud.routes()) + 1  # each route, and the challenge
    assert KUBECONFIG in bodies and DATABASE_PASSWORD in bodies


def _validate(body, schema, spec):
    whole = {"allOf": [schema], "components": spec["components"]}
    jsonschema.Draft4Validator(whole, format_checker=jsonschema.FormatChecker()).validate(body)


def _as_strict_json_schema(part):
    """OpenAPI's `nullable` becomes a type, and a key that it does not list is an error."""
    if isinstance(part, list):
        return list(map(_as_strict_json_schema, part))
    if not isinstance(part, dict):
        return part
    part = {key: _as_strict_json_schema(value) for key, value in part.items()}
    if "properties" in part:
        part.setdefault("additionalProperties", False)
    return {"anyOf": [part, {"type": "null"}]} if part.get("nullable") is True else part
