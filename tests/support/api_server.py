"""A real kube-apiserver with its etcd. Every method blocks."""

import json
import secrets
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import trustme

from tests.support import control_plane
from tests.support.crds import managed_cluster_crd, reservation_crd
from tests.support.programs import Program, find_program, free_port, wait_until

_SERVER_FILLED = ("resourceVersion", "uid", "creationTimestamp", "deletionTimestamp")
_MERGE = {"Content-Type": "application/merge-patch+json"}
_CUSTOM = (
    ("/apis/scheduling.koordinator.sh/v1alpha1", "reservations"),
    ("/apis/clusters.clusternet.io/v1beta1", "managedclusters"),
)
_STORAGE_PLURALS = ("csinodes", "volumeattachments", "storageclasses")
_DRA_PLURALS = ("resourceclaimtemplates", "resourceclaims", "resourceslices", "deviceclasses")


class ApiServer:
    """Its certificate names 127.0.0.1 and kubernetes.test. `token` is an administrator's.

    It serves `resource.k8s.io` in `dra_version` alone. With `admission`, it admits pods as a
    managed cloud does.
    """

    def __init__(
        self,
        folder: Path,
        *,
        crds: bool = True,
        watch_cache: bool = True,
        dra_version: str = "v1",
        admission: bool = False,
    ):
        self.folder = folder
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.authority = trustme.CA()
        self.ca_file = folder / "ca.pem"
        self._write_secrets()
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig")
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=self.ca_file),
            timeout=120,
            trust_env=False,
        )
        self.etcd = control_plane.Etcd(folder)
        command = control_plane.api_server_command(
            folder, self.port, self.etcd.url, watch_cache, dra_version, admission
        )
        self.process = Program(
            command, folder / "apiserver.log", self._is_ready, env=control_plane.GO_ENVIRONMENT
        )
        self._wants_crds = crds
        self._namespaces = {"default"}
        self._wiped = [
            ("/apis/apps/v1", "replicasets"),
            ("/apis/policy/v1", "poddisruptionbudgets"),
        ]
        self._wiped += [("/api/v1", "pods"), ("/api/v1", "nodes"), *_CUSTOM]
        self._wiped += [("/api/v1", "persistentvolumeclaims"), ("/api/v1", "persistentvolumes")]
        self._wiped += [("/apis/storage.k8s.io/v1", each) for each in _STORAGE_PLURALS]
        self._wiped += [("/apis/resource.k8s.io/v1alpha3", "devicetaintrules")]
        self._wiped += [(f"/apis/resource.k8s.io/{dra_version}", each) for each in _DRA_PLURALS]

    def __enter__(self):
        try:
            self.etcd.start()
            self.process.start()
            if self._wants_crds:
                self.install_crds()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.stop()
        self.etcd.stop()
        self.http.close()

    @property
    def settings(self) -> dict:
        """A cluster's `kubernetes` block."""
        return {"kubeconfig": str(self.kubeconfig)}

    def write_kubeconfig(self, path: Path, user: dict | None = None, **cluster) -> Path:
        """`cluster` keys are spelled with underscores, and replace the defaults."""
        server = {"server": self.url, "certificate-authority": str(self.ca_file)}
        server |= {key.replace("_", "-"): value for key, value in cluster.items()}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token} if user is None else user}],
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, stdin: str | None = None) -> str:
        command = [find_program("kubectl"), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--cache-dir={self.folder / 'kubectl'}", *map(str, arguments)]
        result = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def scheduler(self, *flags: str, consumable_capacity: bool = False) -> Program:
        return control_plane.scheduler(self.folder, self.kubeconfig, consumable_capacity, *flags)

    def controller_manager(self, *controllers: str) -> Program:
        return control_plane.controller_manager(self.folder, self.kubeconfig, controllers)

    def install_crds(self):
        crds = [reservation_crd(), managed_cluster_crd()]
        self.create(*crds)
        for prefix, plural in _CUSTOM:
            wait_until(lambda url=f"{prefix}/{plural}": self.http.get(url).is_success, plural)

    def create(self, *objects: dict) -> list[dict]:
        """Creates objects in parallel, with their status and any namespace that they need."""
        for name in {each["metadata"].get("namespace") for each in objects} - self._namespaces:
            if name:
                self.http.post("/api/v1/namespaces", json={"metadata": {"name": name}})
                self._namespaces.add(name)
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(self._create, objects))

    def patch(self, obj: dict, changes: dict, subresource: str = "") -> dict:
        path = f"{_path(obj)}/{subresource}".rstrip("/")
        return _json(self.http.patch(path, json=changes, headers=_MERGE))

    def get(self, obj: dict) -> dict:
        return _json(self.http.get(_path(obj)))

    def delete(self, obj: dict):
        _json(self.http.delete(_path(obj), params={"gracePeriodSeconds": 0}))

    def wipe(self):
        """Deletes all pods, nodes, and the other kinds that tests create."""
        for prefix, plural in self._wiped:
            while items := self._list(f"{prefix}/{plural}"):
                for namespace in {item["metadata"].get("namespace") for item in items}:
                    path = f"{prefix}{_scope(namespace)}/{plural}"
                    _json(self.http.delete(path, params={"gracePeriodSeconds": 0}))
                # The scheduler protects an allocated claim, and no controller may be running.
                for metadata in (item["metadata"] for item in items):
                    if metadata.get("finalizers"):
                        scope = _scope(metadata.get("namespace"))
                        path = f"{prefix}{scope}/{plural}/{metadata['name']}"
                        released = {"metadata": {"finalizers": None}}
                        reply = self.http.patch(path, json=released, headers=_MERGE)
                        assert reply.is_success or reply.status_code == 404, reply.text

    def restart(self):
        """Kills the API server and starts it on the same port. Its objects stay."""
        self.process.stop()
        self.process.start()

    def _list(self, path: str) -> list[dict]:
        listed = self.http.get(path)
        return [] if listed.status_code == 404 else _json(listed)["items"]

    def _create(self, obj: dict) -> dict:
        metadata = {k: v for k, v in obj["metadata"].items() if k not in _SERVER_FILLED}
        created = _json(self.http.post(_collection(obj), json=obj | {"metadata": metadata}))
        if obj.get("status") and obj["kind"] != "Node":  # Only a node's status survives creation.
            status = {k: v for k, v in obj["status"].items() if k != "qosClass"}
            return self.patch(created, {"status": status}, "status")
        return created

    def _write_secrets(self):
        self.authority.cert_pem.write_to_path(self.ca_file)
        serving = self.authority.issue_cert("127.0.0.1", "kubernetes.test")
        serving.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        trustme.CA().private_key_pem.write_to_path(self.folder / "signing.pem")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def _is_ready(self):
        try:
            paths = ("/readyz", "/api/v1/namespaces/default")
            return all(self.http.get(path, timeout=5).is_success for path in paths)
        except httpx.TransportError:
            return False


def _json(response: httpx.Response) -> dict:
    assert response.is_success, response.text
    return response.json()


def _scope(namespace: str | None) -> str:
    return f"/namespaces/{namespace}" if namespace else ""


def _collection(obj: dict) -> str:
    version, kind = obj["apiVersion"], obj["kind"]
    prefix = "/api/v1" if version == "v1" else f"/apis/{version}"
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"{prefix}{_scope(obj['metadata'].get('namespace'))}/{plural}"


def _path(obj: dict) -> str:
    return f"{_collection(obj)}/{obj['metadata']['name']}"
