"""Each kind of credential, through the gateway, against a real API server."""

import base64
import json
import os
import shutil
import sys
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from resolvers.kubernetes.client import kubeconfig
from tests.support.one_cluster import (
    gateway_over,
    kubernetes_source,
    node_names,
    until_nodes_are,
)
from tests.support.programs import free_port
from tests.support.relay import Relay

PYTHON = os.path.realpath(sys.executable)


@pytest.fixture
def connect(cluster, tmp_path):
    def connect(user=None, **server):
        path = cluster.write_kubeconfig(tmp_path / "kubeconfig", user, **server)
        return gateway_over({"kubeconfig": str(path)})

    return connect


async def reads(starting_gateway):
    async with starting_gateway as gateway:
        return await node_names(gateway) == ["only"]


async def refusal(starting_gateway):
    async with starting_gateway as gateway:
        source = await kubernetes_source(gateway)
    assert source["state"] == "UNAVAILABLE"
    return source["message"]


def certificate(authority):
    issued = authority.issue_cert("reader.test", common_name="reader", organization_name="readers")
    return issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()


def issued_certificate(authority):
    return dict(
        zip(("clientCertificateData", "clientKeyData"), certificate(authority), strict=True)
    )


def encoded(text):
    return base64.b64encode(text.encode()).decode()


async def test_certificates_inside_the_kubeconfig(cluster, connect):
    public, private = map(encoded, certificate(cluster.authority))
    assert await reads(
        connect(
            {"client-certificate-data": public, "client-key-data": private},
            certificate_authority=None,
            certificate_authority_data=encoded(cluster.ca_file.read_text()),
        )
    )


async def test_certificate_files_are_relative_to_the_kubeconfig(cluster, connect, tmp_path):
    for name, text in zip(("me.crt", "me.key"), certificate(cluster.authority), strict=True):
        (tmp_path / name).write_text(text)
    shutil.copy(cluster.ca_file, tmp_path / "ca.crt")
    user = {"client-certificate": "me.crt", "client-key": "me.key"}
    assert await reads(connect(user, certificate_authority="ca.crt"))


async def test_a_token_file_outranks_a_token_and_is_read_again(cluster, connect, tmp_path):
    (tmp_path / "token").write_text("expired\n")
    async with connect({"tokenFile": "token", "token": cluster.token}) as gateway:
        assert "401" in (await kubernetes_source(gateway))["message"]
        (tmp_path / "token").write_text(f"{cluster.token}\n")
        await until_nodes_are(gateway, ["only"])


async def test_an_oidc_provider_gives_its_id_token(cluster, connect):
    provider = {"name": "oidc", "config": {"id-token": cluster.token}}
    assert await reads(connect({"auth-provider": provider}))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
async def test_one_run_of_a_plugin_serves_every_list_and_watch(cluster, connect, plugin, version):
    assert await reads(connect(plugin.user({"token": cluster.token}, version=version)))
    assert plugin.runs == [
        {
            "apiVersion": f"client.authentication.k8s.io/{version}",
            "kind": "ExecCredential",
            "spec": {"interactive": False},
        }
    ]


async def test_a_plugin_is_told_of_the_cluster_when_it_asks(cluster, connect, plugin):
    user = plugin.user({"token": cluster.token}, provideClusterInfo=True)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    assert await reads(connect(user, extensions=[extension]))
    assert plugin.runs[0]["spec"]["cluster"] == {
        "server": cluster.url,
        "certificate-authority-data": encoded(cluster.ca_file.read_text()),
        "config": {"audience": "a"},
    }


async def test_a_refused_plugin_token_is_replaced_once_for_all(cluster, connect, plugin):
    assert await reads(connect(plugin.user({"token": "revoked"}, {"token": cluster.token})))
    assert len(plugin.runs) == 2


async def test_an_expired_plugin_token_is_replaced_unasked(cluster, connect, plugin):
    def lasting(hours):
        expiry = datetime.now(UTC) + timedelta(hours=hours)
        return {"token": cluster.token, "expirationTimestamp": expiry.isoformat()}

    async with connect(plugin.user(lasting(-1), lasting(1))) as gateway:
        await until_nodes_are(gateway, ["only"])
        for _ in range(2):
            client = gateway.fleet.clusters["test"].client
            await client.request("GET", "/version", call="version")
    assert len(plugin.runs) == 2


async def test_a_plugins_new_certificate_gets_new_connections(cluster, connect, plugin):
    user = plugin.user(issued_certificate(trustme.CA()), issued_certificate(cluster.authority))
    async with connect(user) as gateway:
        await until_nodes_are(gateway, ["only"])
    assert len(plugin.runs) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"command": "./absent"}, "absent could not be started: No such file"),
        ({"args": ["-c", "raise SystemExit('hunter2')"]}, "exited with status 1"),
        ({"args": ["-c", "print('hunter2')"]}, "printed no ExecCredential"),
        ({"env": [{"name": "VERSION", "value": "v0"}]}, "another apiVersion"),
        ({}, "printed only one of a certificate and its key"),
    ],
)
async def test_a_failing_plugin_is_named_and_not_quoted(connect, plugin, change, message):
    said = await refusal(connect(plugin.user({"clientKeyData": "hunter2"}, **change)))
    assert message in said
    assert "hunter2" not in said


async def test_a_plugin_path_is_relative_to_the_kubeconfig(cluster, connect, plugin, tmp_path):
    (tmp_path / "login").symlink_to(PYTHON)
    assert await reads(connect(plugin.user({"token": cluster.token}, command="./login")))


@pytest.mark.parametrize("settings", [{"in_cluster": True}, {}])
async def test_a_pod_uses_its_service_account(cluster, monkeypatch, tmp_path, settings):
    (tmp_path / "token").write_text(cluster.token)
    shutil.copy(cluster.ca_file, tmp_path / "ca.crt")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    assert await reads(gateway_over(settings))


async def test_the_first_of_several_files_to_define_a_name_wins(cluster, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(cluster.token)
    first = {
        "current-context": "test",
        "clusters": None,
        "users": [{"name": "test", "user": {"tokenFile": "token"}}],
    }
    (tmp_path / "first").write_text(json.dumps(first))
    (tmp_path / "other").mkdir()
    second = cluster.write_kubeconfig(tmp_path / "other" / "second", {"token": "wrong"})
    second.write_text(json.dumps(json.loads(second.read_text()) | {"current-context": "wrong"}))
    files = [tmp_path / "absent", tmp_path / "first", "", second]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert await reads(gateway_over({}))


async def test_kubectls_own_yaml_saved_by_powershell(cluster, tmp_path):
    text = cluster.kubectl("config", "view", "--flatten")
    (tmp_path / "config").write_text(text, encoding="utf-16", newline="\r\n")
    assert await reads(gateway_over({"kubeconfig": str(tmp_path / "config"), "context": "test"}))


async def test_the_server_must_prove_its_name(cluster, connect):
    unnamed = f"https://localhost:{cluster.port}"
    assert "certificate was not accepted" in await refusal(connect(server=unnamed))
    assert await reads(connect(server=unnamed, tls_server_name="kubernetes.test"))
    assert "certificate was not accepted" in await refusal(connect(tls_server_name="other.test"))


async def test_an_unknown_authority_is_refused_unless_checks_are_off(connect):
    assert "certificate was not accepted" in await refusal(connect(certificate_authority=None))
    assert await reads(connect(certificate_authority=None, insecure_skip_tls_verify=True))


@pytest.mark.parametrize("protocol", ["http", "socks5"])
async def test_a_proxy_carries_the_server_name(cluster, connect, protocol):
    address = f"localhost:{free_port()}"
    async with Relay(cluster.port, protocol) as proxy:
        assert await reads(
            connect(
                server=f"https://{address}",
                proxy_url=f"{protocol}://{proxy.address}",
                tls_server_name="kubernetes.test",
            )
        )
    assert set(proxy.asked) == {address}


async def test_impersonation_gives_the_rights_of_the_other_user(cluster, connect):
    other = {"token": cluster.token, "as": "zoë", "as-user-extra": {"example.com/team": ["a"]}}
    assert 'User "zoë" cannot list' in await refusal(connect(other))
    assert await reads(connect(other | {"as-uid": "7", "as-groups": ["guests", "readers"]}))
