"""Where a child's token comes from, and where it never goes."""

import logging

import pytest

from gateway.demo import objects
from gateway.demo.faults import Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.settings import load_settings
from resolvers.core.errors import SettingsError
from tests.support.gateway import eventually, running_gateway, write_settings
from tests.support.hubs import (
    child_id,
    node_names,
    shows_nodes,
    source_of,
    source_turns,
    token_of,
)
from tests.support.leaks import everything_in

TOKYO = child_id("tokyo")
SECRET = "clusternet-tokyo/child-cluster-deployer"


async def test_a_child_without_a_token_says_what_to_set(hub):
    hub.join("tokyo"), hub.join("lima")
    async with running_gateway({"clusters": [hub.cluster("lima")]}) as gateway:
        source = await source_of(gateway, TOKYO)
        response = await gateway.query("{ capacity { overall { total { gpu } } } }")
    assert source["state"] == "UNAVAILABLE"
    assert f"in cluster hub, add {TOKYO} to clusternet.child_tokens" in source["message"]
    assert response["data"]["capacity"]["overall"]["total"]["gpu"] == 8
    assert source["id"] in [each["id"] for each in response["extensions"]["degradedSources"]]
    assert "get secrets" not in hub.calls


async def test_a_configured_token_comes_before_the_secret(hub):
    hub.join("tokyo").token = "another"
    hub.publish_token("tokyo", "another")
    cluster = hub.cluster("tokyo", use_hub_secrets=True)
    async with running_gateway({"clusters": [cluster]}) as gateway:
        assert "401" in (await source_of(gateway, TOKYO))["message"]
    assert "get secrets" not in hub.calls


async def test_a_rotated_secret_is_read_again(hub):
    child = hub.join("tokyo")
    async with running_gateway({"clusters": [hub.cluster()]}) as gateway:
        assert hub.calls["get secrets"] == 1
        child.token = "rotated"
        child.end_watches()
        await source_turns(gateway, TOKYO, "STALE", saying="401")
        hub.publish_token("tokyo", "rotated\n")
        child.put(objects.node("tokyo-2"))
        await shows_nodes(gateway, "hub-1", "tokyo-1", "tokyo-2")
        await source_turns(gateway, TOKYO, "FRESH")
        hub.leave("tokyo")
        await eventually(lambda: not hub.connections_to_children)  # the old token's too


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, f"cannot read the hub's Secret {SECRET}: the API server answered 404"),
        ({"ca.crt": "x"}, f"{SECRET} holds no usable token"),
        ({"token": "two\r\nlines"}, f"{SECRET} holds no usable token"),
    ],
)
async def test_an_unusable_secret_is_named_and_tried_again(hub, data, cause):
    hub.join("tokyo")
    hub.delete("secrets", "child-cluster-deployer", "clusternet-tokyo")
    if data:
        hub.put(objects.secret("child-cluster-deployer", data, namespace="clusternet-tokyo"))
    async with running_gateway({"clusters": [hub.cluster()]}) as gateway:
        assert cause in (await source_of(gateway, TOKYO))["message"]
        hub.publish_token("tokyo", token_of("tokyo"))
        await shows_nodes(gateway, "hub-1", "tokyo-1")


async def test_an_address_that_a_child_supplies_is_never_dialled(hub):
    async with KubernetesSimulator([objects.node("decoy")]) as decoy:
        status = {"apiserverURL": decoy.url, "useSocket": False}
        hub.join("tokyo", status=status).connected = False
        data = {"token": token_of("tokyo"), "apiserver-advertise-url": decoy.url}
        hub.put(objects.secret("child-cluster-deployer", data, namespace="clusternet-tokyo"))
        async with running_gateway({"clusters": [hub.cluster()]}) as gateway:
            assert await node_names(gateway) == ["hub-1"]
    assert not decoy.calls


async def test_a_token_reaches_no_response_log_or_redis_value(hub, redis_server, caplog):
    caplog.set_level(logging.DEBUG, "fleetgraph")
    child, token = hub.join("tokyo"), token_of("tokyo")
    settings = {
        "clusters": [hub.cluster()],
        "redis": {"url": redis_server.url},
        "mirror": {"checkpoint_interval": 0.05},
    }
    async with running_gateway(settings) as gateway:
        # As an API server words a refused impersonation.
        refusal = f'{{"message": "userextras \\"{token}\\" is forbidden"}}'
        hub.fault = Status(403, refusal, only="proxy watch nodes")
        child.end_watches()
        message = await source_turns(gateway, TOKYO, "STALE", saying="is forbidden")
    assert "is forbidden" in caplog.text
    assert token not in message + caplog.text
    assert token.encode() not in everything_in(redis_server)


def tokens_from(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    cluster = {"name": "hub", "kubernetes": {}, "clusternet": {"child_tokens_file": "tokens"}}
    settings = load_settings(tmp_path / write_settings(tmp_path, {"clusters": [cluster]}))
    tokens = settings.clusters[0].clusternet.child_tokens
    return {key: token.get_secret_value() for key, token in tokens.items()}


def test_tokens_can_be_kept_in_a_file(tmp_path):
    text = f"# tokyo\r\n{TOKYO}: abc.def\r\n0123: 0456\r\n"
    assert tokens_from(tmp_path, text) == {TOKYO: "abc.def", "0123": "0456"}


@pytest.mark.parametrize("text", ["hush-hush", "a: [hush-hush", "a: hush-hüsh", "a:\n"])
def test_a_bad_token_file_is_refused_without_quoting_it(tmp_path, text):
    with pytest.raises(SettingsError, match="child_tokens") as refusal:
        tokens_from(tmp_path, text)
    assert "hush" not in str(refusal.value)
