"""A kubeconfig that cannot work stops the start with one line, which holds no secret."""

import json

import pytest

from resolvers.core.errors import SettingsError
from resolvers.core.proxy import find_proxy
from tests.support.one_cluster import gateway_over

V1 = "client.authentication.k8s.io/v1"
SECRET = "aHVudGVyMg=="


def config(cluster=None, user=None, **top):
    server = {"server": "https://127.0.0.1:1", **(cluster or {})}
    content = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "b", "user": "c"}}],
        "clusters": [{"name": "b", "cluster": server}],
        "users": [{"name": "c", "user": user}],
    }
    return json.dumps(content | top)


async def complaint(settings):
    with pytest.raises(SettingsError) as caught:
        async with gateway_over(settings):
            pass
    message = str(caught.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


CASES = {
    "no current-context": "",
    "is not a kubeconfig": "just words",
    "line 3, column 1: not valid YAML": f"users:\n  token: [{SECRET}\n",
    "no context 'x'; the contexts are a": config(**{"current-context": "x"}),
    "no user 'c'; it has no users": config(users=None),
    "missing required field `server`": config({"server": None}),
    "server should be a URL": config({"server": "ftp://127.0.0.1"}),
    "proxy-url should be a URL": config({"proxy-url": f"ftp://a:{SECRET}@127.0.0.1"}),
    "absent.crt: No such file": config({"certificate-authority": "absent.crt"}),
    "holds no PEM certificate": config({"certificate-authority-data": SECRET}),
    "is not base64": config({"certificate-authority-data": f"?{SECRET}"}),
    "not both": config({"certificate-authority-data": SECRET, "insecure-skip-tls-verify": True}),
    "are needed together": config(user={"client-key-data": SECRET}),
    "not a matching": config(user={"client-key-data": SECRET, "client-certificate-data": SECRET}),
    "one line of ASCII": config(user={"token": f"{SECRET}\nmore"}),
    "absent: No such file": config(user={"tokenFile": "absent"}),
    "auth-provider 'gcp' is not supported": config(user={"auth-provider": {"name": "gcp"}}),
    "need a user in `as`": config(user={"as-groups": ["a"]}),
    "$.exec.apiVersion": config(user={"exec": {"apiVersion": f"{V1}alpha1", "command": "a"}}),
    "needs a terminal": config(
        user={"exec": {"apiVersion": V1, "command": "a", "interactiveMode": "Always"}}
    ),
}


@pytest.mark.parametrize("expected", CASES)
async def test_the_file_and_the_cause_are_named(tmp_path, expected):
    path = tmp_path / "config"
    path.write_text(CASES[expected])
    message = await complaint({"kubeconfig": str(path)})
    assert str(path) in message
    assert expected in message


async def test_no_kubeconfig_and_no_pod(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert f"no kubeconfig at {tmp_path}/.kube/config" in await complaint({})
    assert "only in a pod" in await complaint({"in_cluster": True})


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "other.test, Example.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "ample.com", False),
        ("example.com", ".example.com", False),
        ("api.example.com:6443", "api.example.com:6443", True),
        ("api.example.com", "api.example.com:6443", False),
        ("192.0.2.1", "192.0.2.0/24", True),
        ("192.0.2.1", "198.51.100.0/24,2001:db8::/32", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("localhost:6443", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    proxy = find_proxy(f"https://{host}")
    assert proxy == (None if direct else "http://127.0.0.1:3128")
