"""The processes of a real Kubernetes control plane, on loopback."""

import base64
import os
import socket
from pathlib import Path

import httpx

from tests.support.programs import Program, find_program, free_port

# With no controllers running, these would refuse pods or taint every node as not ready.
_ADMISSION_OFF = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
_ADMISSION = {
    # Most tests give pods a priority or an overhead with no class.
    False: [f"{_ADMISSION_OFF},Priority,RuntimeClass"],
    True: [_ADMISSION_OFF, "--enable-admission-plugins=ExtendedResourceToleration"],
}
# The features of Dynamic Resource Allocation that are on by default from Kubernetes 1.36.
_GATES = "--feature-gates=" + ",".join(
    f"DRA{feature}=true"
    for feature in (
        "PartitionableDevices",
        "ConsumableCapacity",
        "DeviceTaints",
        "ExtendedResource",
    )
)
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
# With one thread and fewer collections, these Go programs take a third less CPU time.
GO_ENVIRONMENT = {"GOMAXPROCS": "1", "GOGC": "400", **os.environ}


class Etcd(Program):
    def __init__(self, folder: Path):
        self._port = free_port()
        self.url, peer = f"http://127.0.0.1:{self._port}", f"http://127.0.0.1:{free_port()}"
        command = [
            find_program("etcd"),
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ]
        super().__init__(command, folder / "etcd.log", self._listens, env=GO_ENVIRONMENT)

    def compact(self):
        """Forgets all history. The write first makes even the latest resourceVersion too old."""
        marker = {"key": base64.b64encode(b"compacted").decode()}
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as etcd:
            etcd.post("/v3/kv/put", json=marker).raise_for_status()
            revision = etcd.post("/v3/kv/put", json=marker).json()["header"]["revision"]
            request = {"revision": revision, "physical": True}
            etcd.post("/v3/kv/compaction", json=request).raise_for_status()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


def api_server_command(
    folder: Path, port: int, etcd_url: str, watch_cache: bool, dra_version: str, admission: bool
) -> list:
    served = (f"resource.k8s.io/{v}={str(v == dra_version).lower()}" for v in _DRA_VERSIONS)
    return [
        find_program("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={folder / 'server.pem'}",
        f"--tls-private-key-file={folder / 'server.pem'}",
        f"--client-ca-file={folder / 'ca.pem'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-key-file={folder / 'signing.pem'}",
        f"--service-account-signing-key-file={folder / 'signing.pem'}",
        "--service-account-issuer=https://kubernetes.test",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--authorization-mode=RBAC",
        "--enable-priority-and-fairness=false",
        *_ADMISSION[admission],
        f"--watch-cache={str(watch_cache).lower()}",
        # With device taints on, the scheduler does not start until it can list DeviceTaintRules.
        f"--runtime-config=resource.k8s.io/v1alpha3=true,{','.join(served)}",
        _GATES,
    ]


def scheduler(folder: Path, kubeconfig: Path, consumable_capacity: bool, *flags: str) -> Program:
    """Binds pods to nodes with no kubelet. Pods made before it is up simply wait.

    With `consumable_capacity`, version 1.34.3 crashes when the nth device of a request comes from a
    ResourceSlice that has fewer than n.
    """
    command = [*_client_command("kube-scheduler", kubeconfig), *flags]
    command.append(f"--feature-gates=DRAConsumableCapacity={str(consumable_capacity).lower()}")
    return Program(command, folder / "scheduler.log", lambda: True, env=GO_ENVIRONMENT)


def controller_manager(folder: Path, kubeconfig: Path, controllers: tuple[str, ...]) -> Program:
    """Runs only the controllers named, as in "resourceclaim-controller"."""
    command = _client_command("kube-controller-manager", kubeconfig)
    command.append(f"--controllers={','.join(controllers)}")
    return Program(command, folder / "controller-manager.log", lambda: True, env=GO_ENVIRONMENT)


def _client_command(program: str, kubeconfig: Path) -> list:
    return [
        find_program(program),
        f"--kubeconfig={kubeconfig}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=1000",
        _GATES,
    ]
