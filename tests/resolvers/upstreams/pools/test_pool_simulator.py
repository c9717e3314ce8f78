"""The simulator keeps the real backend's wire format and faults, which the other tests rely on."""

import httpx
import jsonschema
import pytest
import yaml

from tests.support.pools import gpu_node
from tests.support.shared_data import shared_data

POOL = "/v1/resource/pool/"
TWO_NODES = [{"nodeName": "e", "nodeIp": "10.0.0.5"}, {"nodeName": "f", "nodeIp": "10.0.0.6"}]


@pytest.fixture
async def http(site):
    async with httpx.AsyncClient(base_url=site.backend.url, trust_env=False, verify=False) as http:
        yield http


async def post(http, call, **body):
    return (await http.post(POOL + call, json=body)).json()


async def test_successful_replies_match_the_openapi_file(site, http):
    spec = yaml.safe_load(shared_data("specs/resourcepool-openapi.yaml").read_text())
    site.backend.tables.pool_types = False  # the file describes the older revision
    schemas = spec["components"]["schemas"]
    for schema in schemas.values():
        schema.update(additionalProperties=False, required=list(schema["properties"]))
    # The one contradiction: the file says an object, and the server sends null.
    schemas["BaseResponse"]["properties"]["data"] = {"type": "null"}
    body = {"poolId": "2", "poolName": "new", "nodeId": "1", "nodes": TWO_NODES}
    for path in sorted(spec["paths"], key=lambda path: "delete" in path):
        [(method, operation)] = spec["paths"][path].items()
        request = body | {"poolName": path} if method == "post" else None
        reply = (await http.request(method, path, json=request)).json()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(reply, {"allOf": [schema], "components": spec["components"]})
        assert reply.get("code") == 200 or reply.get("data") or reply.get("list"), path
    assert len(site.backend.calls) == 7


async def test_the_list_finds_members_by_name_and_the_detail_by_address(site, http):
    site.backend.add_pool("newest")
    site.kubernetes.put(gpu_node("a", ip="10.0.0.1", labels={}))
    site.kubernetes.put(gpu_node("b", ip="10.9.9.9"))
    pools = (await http.get(POOL + "list")).json()["data"]
    assert [pool["poolId"] for pool in pools] == ["1", "3", "2"]
    assert (pools[0]["nodeNum"], pools[0]["gpuNum"]) == ("3", "16")
    assert [node["nodeName"] for node in pools[0]["nodeList"]] == ["b", "c"]
    assert [row["name"] for row in (await post(http, "detail", poolId=1))["list"]] == ["a", "c"]


async def test_an_update_replaces_everything(site, http):
    row = (await post(http, "detail", poolId="2"))["list"][0]["nodeId"]
    await post(http, "update", poolId="2", nodes=[{"nodeName": "d", "nodeIp": "10.0.0.4"}])
    assert (await post(http, "removeNode", nodeId=row))["code"] == 200
    assert site.backend.stored()[2] == ("", ["d"])
    assert (await post(http, "update", poolId="2", poolName="training"))["code"] == 200
    assert site.backend.stored()[2] == ("training", [])


async def test_failures_come_inside_200_and_leave_their_marks(site, http):
    assert (await post(http, "update", poolId="1", poolName="x", nodes=TWO_NODES))["code"] == 500
    assert (await post(http, "create", poolName="empty"))["message"] == "empty创建资源池失败"
    assert (await post(http, "create", poolName="EMPTY"))["message"] == "资源池：'EMPTY'已经存在"
    assert (await post(http, "update", poolId="9"))["message"] == "资源池不存在"
    assert (await post(http, "delete", poolId="9"))["code"] == 200
    assert site.backend.stored() == {1: ("training", []), 2: ("serving", ["d"]), 3: ("empty", [])}


async def test_http_errors(site, http):
    assert (await post(http, "detail", poolId="one"))["reason"] == "CODEC"
    assert (await http.post(POOL + "detail", content="{}")).json()["reason"] == "CODEC"
    assert (await http.get(POOL + "detail")).text == "404 page not found\n"
    site.backend.tables.pools.clear()
    panic = await http.get(POOL + "list")
    assert (panic.status_code, panic.json()) == (
        500,
        {"code": 500, "reason": "UNKNOWN", "message": "unknown request error", "metadata": {}},
    )
