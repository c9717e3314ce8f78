"""Replies that a healthy backend does not send."""

import json

import pytest
from pydantic import ValidationError

from gateway import Settings
from gateway.demo.faults import Garbage, Html, Status
from tests.support.pools import Site, shown

PANIC = '{"code": 500, "reason": "UNKNOWN", "message": "unknown request error", "metadata": {}}'
POOLS = """{ pools { items { id } degradedSources { id state message } }
             pool(id: "pool:prod/1") { name } }"""


def answering(call, body):
    return Status(200, json.dumps(body), only=call)


async def test_no_pools_yet_is_an_empty_list_with_a_caveat(tmp_path):
    async with Site(tmp_path) as site, site.gateway() as gateway:
        data = await gateway.data(POOLS)
    [source] = data["pools"].pop("degradedSources")
    assert (source["state"], "no pools" in source["message"]) == ("STALE", True)
    assert data == {"pools": {"items": []}, "pool": None}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Html(), "HTML"),
        (Garbage(), "not valid JSON"),
        (Status(401), "401"),
        (Status(404), "404"),
        (Status(429), "429"),
        (Status(500, PANIC), "500"),
        (Status(500, PANIC, only="list"), "500"),
        (answering("list", {"code": 500, "message": "失败", "data": None}), "holds no list"),
        (answering("list", {"status": "ok"}), "holds no list"),
        (answering("list", {"data": "none"}), "holds no list"),
    ],
)
async def test_a_failing_list_is_never_read_as_empty(site, fault, cause):
    site.backend.fault = fault
    async with site.gateway() as gateway:
        response = await gateway.query(POOLS)
    [source] = response["data"]["pools"]["degradedSources"]
    assert (source["id"], source["state"]) == ("source:prod/pools", "UNAVAILABLE")
    assert cause in source["message"]
    [error] = response["errors"]
    assert (error["path"], error["extensions"]["code"]) == (["pool"], "UPSTREAM_UNAVAILABLE")


async def test_a_database_failure_is_not_the_empty_list(tmp_path):
    async with Site(tmp_path) as site:
        site.backend.fail("select_pools", times=1000)
        async with site.gateway() as gateway:
            response = await gateway.query(POOLS)
    assert response["data"]["pools"]["degradedSources"][0]["state"] == "UNAVAILABLE"


async def test_odd_records_cost_only_themselves(site, caplog):
    entries = [
        {"poolId": "9", "poolName": "unknown fields", "owner": {"x": [1]}, "nodeList": None},
        {"poolId": 2, "poolName": "numbers", "nodeNum": 1, "nodeList": [{"nodeName": "a"}]},
        {"poolName": "no id"},
        {"poolId": "4", "gpuNum": "many"},
        {"poolId": "5", "totalMemory": str(2**70)},
        None,
    ]
    site.backend.fault = answering("list", {"data": entries, "total": 6})
    async with site.gateway() as gateway:
        assert await shown(gateway) == {"unknown fields": [], "numbers": ["a"]}
    assert "poolId" in caplog.text


async def test_null_for_a_list_is_an_empty_one(site, gateway):
    query = '{ pool(id: "pool:prod/2") { members { reported { gpuProducts uid } } } }'
    site.backend.fault = answering("detail", {"list": [{"name": "d", "type": None}, {"ip": 1}]})
    members = (await gateway.data(query))["pool"]["members"]
    assert members == [{"reported": {"gpuProducts": [], "uid": None}}]
    site.backend.fault = answering("available", {"data": None})
    data = await gateway.data('{ cluster(id: "prod") { availableNodes { name } } }')
    assert data["cluster"]["availableNodes"] == []


async def test_a_failing_detail_costs_only_its_field(site, gateway):
    site.backend.fault = Status(500, only="detail")
    response = await gateway.query(
        '{ pool(id: "pool:prod/2") { members { name reported { gpus } } } }'
    )
    assert response["data"]["pool"]["members"] == [{"name": "d", "reported": None}]
    assert response["errors"][0]["extensions"]["code"] == "UPSTREAM_UNAVAILABLE"


def test_protected_takes_numbers_only():
    pools = {"url": "http://127.0.0.1:1", "protected": ["pool:prod/1"]}
    with pytest.raises(ValidationError, match="is not a pool's number"):
        Settings.model_validate({"clusters": [{"name": "prod", "pools": pools}]})
