"""Installs the chart on a real API server, and runs the gateway as its pod would."""

import base64
import json
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest
import yaml

from gateway.demo.objects import managed_cluster, node, reservation, secret
from resolvers.sources.kubernetes import kubeconfig
from tests.support.gateway import running_gateway
from tests.support.programs import find_program, wait_until
from tests.support.shared_data import REPOSITORY

CHART = REPOSITORY / "deploy" / "fleetgraph"
TOKEN = "an-administrators-token"
ANONYMOUS = {"settings": {"auth": {"anonymous": "viewer"}}}
READ = """{ clusterNodes { items { name } } reservations { items { name } }
  managedClusters { items { name } } sources { state } }"""
WRITE = """mutation {
  nodeCordon(id: "node:default/a") { userErrors { message } }
  reservationDelete(id: "reservation:default/a") { userErrors { message } }
}"""


@pytest.fixture
def helm(tmp_path):
    def helm(*arguments, values):
        command = [find_program("helm"), *map(str, arguments), CHART, "--values", "-"]
        environment = {"HOME": str(tmp_path)}
        return subprocess.run(
            command, input=json.dumps(values), capture_output=True, text=True, env=environment
        )

    return helm


@pytest.fixture
def install(api_server, helm):
    """Into a namespace that warns of any pod that breaks the `restricted` security standard."""
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    api_server.http.post("/api/v1/namespaces", json={"metadata": {"name": "gw", "labels": labels}})

    def install(values):
        place = ["--kubeconfig", api_server.kubeconfig, "--namespace", "gw"]
        result = helm("upgrade", "--install", *place, "fleetgraph", values=values)
        assert result.returncode == 0, result.stderr
        assert "PodSecurity" not in result.stderr

    return install


def mount_volumes(api_server, pod, root):
    """Does the kubelet's part, below `root`."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in pod["containers"][0]["volumeMounts"]:
        volume, folder = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        if "configMap" in volume:
            for name, text in stored_data(api_server, "configmaps", volume["configMap"]["name"]):
                (folder / name).write_text(text.replace(" /secrets/", f" {root}/secrets/"))
        elif "secret" in volume:
            for name, text in stored_data(api_server, "secrets", volume["secret"]["secretName"]):
                (folder / name).write_bytes(base64.b64decode(text))
    token = api_server.kubectl("create", "token", "--namespace=gw", pod["serviceAccountName"])
    (root / "token").write_text(token)
    shutil.copy(api_server.ca_file, root / "ca.crt")


def stored_data(api_server, plural, name):
    return api_server.http.get(f"/api/v1/namespaces/gw/{plural}/{name}").json()["data"].items()


@pytest.fixture
def start_pod(api_server, monkeypatch, tmp_path):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api_server.port))

    @asynccontextmanager
    async def start_pod():
        deployment = api_server.http.get("/apis/apps/v1/namespaces/gw/deployments/fleetgraph")
        pod = deployment.json()["spec"]["template"]["spec"]
        mount_volumes(api_server, pod, tmp_path)
        [container] = pod["containers"]
        config = tmp_path / container["args"][container["args"].index("--config") + 1].lstrip("/")
        settings = yaml.safe_load(config.read_text())
        settings["server"]["shutdown_delay"] = 0
        async with running_gateway(settings) as gateway:
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert (await gateway.client.get(container[probe]["httpGet"]["path"])).is_success
            yield gateway

    return start_pod


async def test_the_pod_reads_at_once_and_writes_only_when_allowed(
    api_server, install, start_pod, start_redis
):
    redis = start_redis(tls=True, password="the password")
    api_server.create(
        node("a"),
        reservation("a", cpu=1),
        managed_cluster("a"),
        secret("callers", {"admin": TOKEN}, namespace="gw"),
        secret(
            "redis",
            {"password": redis.password, "ca.crt": redis.ca_file.read_text()},
            namespace="gw",
        ),
    )
    admin = {"name": "admin", "role": "admin", "token_file": "/secrets/callers/admin"}
    values = {
        "settings": {"writes": True, "auth": {"tokens": [admin]}},
        "secrets": ["callers"],
        "redis": {
            "url": redis.url,
            "passwordSecret": {"name": "redis"},
            "caSecret": {"name": "redis"},
        },
    }
    install(values)
    async with start_pod() as gateway:
        data = await gateway.data(READ, token=TOKEN)
        assert {source["state"] for source in data.pop("sources")} == {"FRESH"}
        assert list(data.values()) == [{"items": [{"name": "a"}]}] * 3

        for payload in (await gateway.data(WRITE, token=TOKEN)).values():
            assert "is forbidden" in payload["userErrors"][0]["message"]
        assert "unschedulable" not in api_server.get(node("a"))["spec"]

        install(values | {"rbac": {"writeReservations": True, "cordonNodes": True}})
        assert list((await gateway.data(WRITE, token=TOKEN)).values()) == [{"userErrors": []}] * 2
        assert api_server.get(node("a"))["spec"]["unschedulable"]
        with redis.client() as client:
            assert client.info("commandstats").keys() & {"cmdstat_set", "cmdstat_evalsha"}


@pytest.mark.parametrize(
    ("option", "value", "allowed", "refused"),
    [
        (
            "autoscalerStatus",
            "kube-system/status",
            {"verb": "get", "resource": "configmaps", "namespace": "kube-system", "name": "status"},
            {"name": "another"},
        ),
        (
            "clusternetSecrets",
            True,
            {"verb": "get", "resource": "secrets", "name": "child-cluster-deployer"},
            {"name": "another"},
        ),
        (
            "clusternetChildren",
            True,
            {"verb": "impersonate", "resource": "users", "name": "clusternet"},
            {"name": "admin"},
        ),
    ],
)
def test_each_option_grants_its_one_right(api_server, install, option, value, allowed, refused):
    def may(attributes):
        spec = {"user": "system:serviceaccount:gw:fleetgraph", "resourceAttributes": attributes}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return api_server.http.post(path, json={"spec": spec}).json()["status"]["allowed"]

    wait_until(lambda: not may(allowed), "the right to be absent", timeout=10)
    install(ANONYMOUS | {"rbac": {option: value}})
    wait_until(lambda: may(allowed), "the right to be granted", timeout=10)
    assert not may(allowed | refused)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "settings.auth is required"),
        (ANONYMOUS | {"redis": {"url": "redis://:secret@redis"}}, "use redis.passwordSecret"),
        ({"settings": ANONYMOUS["settings"] | {"writes": True}}, "set redis.url, or replicas=1"),
        (ANONYMOUS | {"rbac": {"cordonNode": True}}, "cordonNode"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, message):
    result = helm("template", values=values)
    assert result.returncode == 1
    assert message in result.stderr
