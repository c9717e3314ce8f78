"""What a real process leaves behind: its audit lines, and no credential."""

import json

from gateway.demo import FleetSize, simulated_upstreams
from gateway.demo.faults import Status
from tests.support.every_field import document, root_fields, sample_ids, usual_variables
from tests.support.gateway import gateway_process
from tests.support.issuer import Issuer
from tests.support.writes import (
    cordon,
    create,
    request_for,
    reserve,
    scripted_cluster,
    send,
    succeed,
)

TOKEN, WRONG, PASSWORD = "the-static-token-of-ci", "a-token-that-is-wrong", "the-redis-password"
CI = {"name": "ci", "token": TOKEN, "role": "operator"}


async def test_each_attempt_is_one_line_of_who_what_and_outcome(tmp_path, caplog):
    call = create(requests={"cpu": "500m"}, terms={"ttl": "2d"})
    async with (
        scripted_cluster(tmp_path) as cluster,
        cluster.gateway(auth={"tokens": [CI]}) as gateway,
    ):
        await succeed(gateway, call, TOKEN, dryRun=True)
        await gateway.post(*request_for(call, idempotencyKey="k"), TOKEN, x_request_id="first")
        await succeed(gateway, call, TOKEN, idempotencyKey="k")
        for other in (call, cordon(), reserve(3)):
            await send(gateway, other, TOKEN)
        cluster.script["create reservations"].append(Status(429, headers={"Retry-After": "3600"}))
        await send(gateway, create("late"), TOKEN)
    lines = [vars(each) for each in caplog.records if each.name == "fleetgraph.audit"]
    assert [(e["mutation"], e["outcome"], e["dry_run"], e["replayed"]) for e in lines] == [
        ("reservationCreate", "OK", True, False),
        ("reservationCreate", "OK", False, False),
        ("reservationCreate", "OK", False, True),
        ("reservationCreate", "ALREADY_EXISTS", False, False),
        ("nodeCordon", "FORBIDDEN", False, False),
        ("capacityReserve", "OK", False, False),
        ("reservationCreate", "UPSTREAM_UNAVAILABLE", False, False),
    ]
    terms = {"owners": [{"labels": "app=trainer"}], "ttl": "48h0m0s"}
    given = {"cluster": "prod", "name": "new", "requests": {"cpu": "500m"}, "terms": terms}
    expected = {"caller": "ci", "request_id": "first", "target": "prod"}
    expected |= {"arguments": {"input": given}, "ids": ["reservation:prod/new"]}
    assert {key: lines[1][key] for key in expected} == expected


def upstream_credentials(upstreams):
    servers = [*upstreams.kubernetes.values(), *upstreams.children.values()]
    cloud = upstreams.kubeblocks["prod"].settings
    return [each.token for each in servers] + [cloud.get("secret_key") or cloud["token"]]


def everything_in(redis):
    read = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"none": lambda key: None,
    }
    return repr({key: read[redis.type(key)](key) for key in redis.keys()})  # noqa: SIM118


async def test_no_credential_reaches_a_response_a_log_a_metric_or_redis(start_redis):
    redis_server = start_redis(password=PASSWORD)
    async with simulated_upstreams(FleetSize.of(30, pods=120)) as upstreams, Issuer() as issuer:
        signed, expired = issuer.token(), issuer.token(exp=1)
        settings = upstreams.settings | {
            "auth": {"tokens": [CI], "oidc": issuer.settings()},
            "redis": {"url": redis_server.url.replace("//", f"//:{PASSWORD}@")},
            "telemetry": {"log_level": "debug", "access_log": True},
            "limits": {"cost": 10**9},
        }
        async with gateway_process(settings) as gateway:
            own, responses = (await sample_ids(gateway, TOKEN))["prod"], []
            for name in root_fields("query"):
                variables = usual_variables("query", name, own)
                responses.append(await gateway.post(document("query", name), variables, TOKEN))
            for number, token in enumerate((TOKEN, signed, expired, WRONG)):
                request = request_for(create(f"r{number}"), idempotencyKey="own")
                responses.append(await gateway.post(*request, token))
            echo = json.dumps({"message": f"token {upstreams.hub.token} may not"})
            upstreams.hub.fault = Status(403, echo, only="create reservations")
            responses.append(
                await gateway.post(*request_for(reserve(), idempotencyKey="k"), signed)
            )
            responses.append(await gateway.client.get("/metrics"))
            audited = [each for each in gateway.logs() if each["logger"] == "fleetgraph.audit"]
            with redis_server.client() as redis:
                stored = everything_in(redis)
            left = "\n".join(
                [gateway.log_text(), stored, *(f"{r.headers}{r.text}" for r in responses)]
            )

    assert [(each["caller"], each["outcome"]) for each in audited] == [
        ("ci", "OK"),
        ("oidc:user-1", "OK"),
        ("oidc:user-1", "UPSTREAM_REJECTED"),
    ]
    assert "reservation:prod/r1" in stored
    assert "may not" in left
    for secret in (TOKEN, WRONG, PASSWORD, signed, expired, *upstream_credentials(upstreams)):
        assert secret not in left
