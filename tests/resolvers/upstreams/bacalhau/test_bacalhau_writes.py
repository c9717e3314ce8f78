"""Approving, rejecting and deleting nodes."""

import pytest

from gateway.demo.bacalhau.bodies import ComputeNode
from gateway.demo.faults import Html, LostReply, Status

RELEASES = pytest.mark.parametrize("version", [(1, 5, 0), (1, 9, 3)], ids=str)


def mutation(action, name, options=""):
    result = "deletedId" if action == "Delete" else "bacalhauNode { membership connected }"
    return f"""mutation {{
      it: bacalhauNode{action}(id: "bacalhau:edge/{name}", options: {{{options}}}) {{
        {result} userErrors {{ code message }}
      }}
    }}"""


async def write(gateway, action, name, options="", token=None):
    return (await gateway.data(mutation(action, name, options), token=token))["it"]


def codes(payload):
    return [error["code"] for error in payload["userErrors"]]


@RELEASES
async def test_each_write_shows_at_once(start, orchestrator, version):
    orchestrator.version = version
    async with start() as gateway:
        approved = await write(gateway, "Approve", "new")
        rejected = await write(gateway, "Reject", "busy")
        deleted = await write(gateway, "Delete", "gone")
        listed = await gateway.data("{ bacalhauNodes { items { name membership } } }")
    assert approved["bacalhauNode"]["membership"] == "APPROVED"
    assert rejected["bacalhauNode"] == {"membership": "REJECTED", "connected": False}
    assert deleted == {"deletedId": "bacalhau:edge/gone", "userErrors": []}
    assert {each["name"]: each["membership"] for each in listed["bacalhauNodes"]["items"]} == {
        "busy": "REJECTED",
        "full": "APPROVED",
        "new": "APPROVED",
    }


@pytest.mark.parametrize(
    ("present", "target", "code"),
    [
        (["node-10"], "node-1", "NOT_FOUND"),
        (["node-1", "node-10"], "node-1", "CONFLICT"),
        (["orchestrator"], "orchestrator", "CONFLICT"),
        ([], "orchestrator-0", "NOT_FOUND"),
    ],
)
async def test_a_prefix_is_never_sent(start, orchestrator, present, target, code):
    orchestrator.nodes = {name: ComputeNode(name, membership="PENDING") for name in present}
    async with start() as gateway:
        for action in ("Approve", "Reject", "Delete"):
            assert codes(await write(gateway, action, target)) == [code]
    assert list(orchestrator.nodes) == present
    assert "update" not in orchestrator.calls


async def test_the_id_is_confirmed_in_a_new_list_and_not_in_the_cached_one(start, orchestrator):
    orchestrator.nodes = {"node-1": ComputeNode("node-1")}
    async with start() as gateway:
        orchestrator.nodes = {"node-10": ComputeNode("node-10")}
        assert codes(await write(gateway, "Delete", "node-1")) == ["NOT_FOUND"]
    assert list(orchestrator.nodes) == ["node-10"]


@pytest.mark.parametrize("name", ["full?x", "full#1", "a/../full", "zoë 100%"])
async def test_any_id_reaches_its_own_node(start, orchestrator, name):
    orchestrator.nodes[name] = ComputeNode(name)
    async with start() as gateway:
        assert codes(await write(gateway, "Delete", name)) == []
    assert list(orchestrator.nodes) == ["busy", "full", "gone", "new"]


async def test_nothing_is_sent_for_a_dry_run_or_for_what_is_already_so(start, orchestrator):
    async with start() as gateway:
        assert codes(await write(gateway, "Approve", "busy")) == []
        for action in ("Approve", "Reject", "Delete"):
            assert codes(await write(gateway, action, "new", "dryRun: true")) == []
    assert "update" not in orchestrator.calls


async def test_a_repeat_with_the_same_key_spares_a_node_that_joined_again(start, orchestrator):
    async with start() as gateway:
        first = await write(gateway, "Delete", "gone", 'idempotencyKey: "k"')
        orchestrator.nodes["gone"] = ComputeNode("gone")
        assert await write(gateway, "Delete", "gone", 'idempotencyKey: "k"') == first
    assert "gone" in orchestrator.nodes


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (LostReply(only="update"), []),
        (Status(200, '{"Success": false, "Error": "no"}', only="update"), ["UPSTREAM_REJECTED"]),
        (Status(200, '{"Success": true}', only="update"), ["UPSTREAM_REJECTED"]),
        (Status(409, only="update"), ["UPSTREAM_REJECTED"]),
        (Status(504, only="update"), ["OUTCOME_UNKNOWN"]),
        (Html(only="update"), ["OUTCOME_UNKNOWN"]),
    ],
    ids=["lost reply", "failure in 200", "false success", "409", "504", "html"],
)
async def test_the_list_decides_what_happened(start, orchestrator, fault, expected):
    orchestrator.fault = fault
    async with start() as gateway:
        assert codes(await write(gateway, "Approve", "new")) == expected
    assert orchestrator.calls["update"] == 1


async def test_a_failing_second_list_leaves_the_outcome_unknown(start, orchestrator):
    def fail_after_the_update(call, _):
        if call == "update":
            orchestrator.fault = Status(500, only="nodes")

    orchestrator.rewrite = fail_after_the_update
    async with start() as gateway:
        assert codes(await write(gateway, "Delete", "gone")) == ["OUTCOME_UNKNOWN"]


async def test_a_deleted_node_that_joins_again_is_a_conflict(start, orchestrator):
    orchestrator.rewrite = lambda *_: orchestrator.nodes.setdefault("busy", ComputeNode("busy"))
    async with start() as gateway:
        assert codes(await write(gateway, "Delete", "busy")) == ["CONFLICT"]


async def test_a_read_only_key_is_named_as_the_cause(start, orchestrator):
    orchestrator.allow_token("key", write=False)
    async with start(token="key") as gateway:
        [error] = (await write(gateway, "Approve", "new"))["userErrors"]
    assert error["code"] == "UPSTREAM_REJECTED"
    assert "HTTP 403" in error["message"]


async def test_an_orchestrator_that_is_down_is_an_error_and_not_a_missing_node(start, orchestrator):
    async with start() as gateway:
        await orchestrator.stop()
        response = await gateway.query(mutation("Delete", "gone"))
    assert response["errors"][0]["extensions"]["code"] == "UPSTREAM_UNAVAILABLE"


async def test_only_an_admin_of_that_orchestrator_may_write(start, orchestrator):
    grants = {
        "operator": ("operator", "edge"),
        "other": ("admin", "other"),
        "admin": ("admin", "edge"),
    }
    token = {name: name.ljust(32, "x") for name in grants}
    tokens = [
        {"name": name, "token": token[name], "role": role, "clusters": [scope]}
        for name, (role, scope) in grants.items()
    ]
    blocks = [{"name": name, "url": orchestrator.url} for name in ("edge", "other")]
    async with start({"bacalhau": blocks, "auth": {"tokens": tokens}}) as gateway:
        refused = await gateway.query(mutation("Approve", "new"), token=token["operator"])
        assert refused["errors"][0]["extensions"]["code"] == "FORBIDDEN"
        assert codes(await write(gateway, "Approve", "new", token=token["other"])) == ["NOT_FOUND"]
        assert "update" not in orchestrator.calls
        assert codes(await write(gateway, "Approve", "new", token=token["admin"])) == []


@pytest.mark.parametrize("call", ["nodes", "update"])
async def test_throttling_is_waited_out(start, orchestrator, call):
    async with start() as gateway:
        orchestrator.fault = Status(429, only=call, times=2)
        approved = await write(gateway, "Approve", "new")
    assert (codes(approved), approved["bacalhauNode"]["membership"]) == ([], "APPROVED")
