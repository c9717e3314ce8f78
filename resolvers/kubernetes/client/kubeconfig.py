"""Finds the API server and the user to be, by kubectl's rules."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from resolvers.core.errors import SettingsError
from resolvers.kubernetes.documents import read_documents
from resolvers.kubernetes.settings import KubernetesSettings

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

T = TypeVar("T")


class Extension(Struct, frozen=True):
    name: str
    extension: Any = None


class Server(Struct, frozen=True, rename="kebab"):
    """A kubeconfig's `cluster`."""

    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


class Exec(Struct, frozen=True, rename="camel"):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    provide_cluster_info: bool = False
    interactive_mode: str = ""
    install_hint: str = ""


class AuthProvider(Struct, frozen=True):
    name: str
    config: dict[str, str] = {}


class User(Struct, frozen=True, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Access(Struct, frozen=True):
    server: Server
    user: User
    # Where this came from, for error messages.
    origin: str


class _Context(Struct, frozen=True):
    cluster: str
    user: str = ""


class _File(Struct, frozen=True, rename="kebab"):
    # Entries stay untyped until chosen, so a broken one that we do not use stops nothing.
    current_context: str = ""
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()
    contexts: tuple[dict[str, Any], ...] = ()


def find_access(settings: KubernetesSettings) -> Access:
    if settings.in_cluster:
        return _in_cluster()
    if settings.kubeconfig:
        return _Kubeconfig([settings.kubeconfig]).access(settings.context)
    listed = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    # Path.expanduser would raise for a user who has no home.
    paths = [Path(os.path.expanduser(path)) for path in listed or ["~/.kube/config"]]
    if found := [path for path in paths if os.path.exists(path)]:
        return _Kubeconfig(found).access(settings.context)
    if "KUBERNETES_SERVICE_HOST" in os.environ and settings.context is None:
        return _in_cluster()
    raise SettingsError(
        f"no kubeconfig at {' or '.join(map(str, paths))}; set KUBECONFIG, "
        "read saved objects with --from, or try `fleetgraph demo`"
    )


def _in_cluster() -> Access:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise SettingsError(
            "in_cluster needs KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, "
            "which are set only in a pod; elsewhere, give a kubeconfig"
        )
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(
        Server(url, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        User(token_file=str(SERVICE_ACCOUNT / "token")),
        "the pod's service account",
    )


class _Kubeconfig:
    """Several files as one: the first to define a name, or the current context, wins."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = {path: _read(path) for path in paths}
        self._name = ", ".join(map(str, self._files))

    def access(self, wanted: str | None) -> Access:
        current = (file.current_context for file in self._files.values())
        if not (name := wanted or next(filter(None, current), None)):
            raise SettingsError(
                f"{self._name}: no current-context; set `context` ({self._choices('context')})"
            )
        context = self._entry("context", name, _Context)
        return Access(
            self._entry("cluster", context.cluster, Server),
            self._entry("user", context.user, User) if context.user else User(),
            f"{self._name}, context {name!r}",
        )

    def _entries(self, section: str) -> list[tuple[str, Any, Path]]:
        return [
            (str(entry.get("name")), entry.get(section, {}), path)
            for path, file in self._files.items()
            for entry in getattr(file, f"{section}s")
        ]

    def _entry(self, section: str, wanted: str, shape: type[T]) -> T:
        for name, body, path in self._entries(section):
            if name == wanted:
                anchored = _anchor_paths(body, path.absolute().parent)
                return _convert(anchored, shape, f"{path}, {section} {name!r}")
        raise SettingsError(f"{self._name}: no {section} {wanted!r}; {self._choices(section)}")

    def _choices(self, section: str) -> str:
        names = sorted({name for name, _, _ in self._entries(section)})
        return f"the {section}s are {', '.join(names)}" if names else f"it has no {section}s"


def _read(path: Path) -> _File:
    documents = read_documents(path).values
    content = _without_nulls(msgspec.json.decode(documents[0])) if documents else {}
    return _convert(content, _File, f"{path} is not a kubeconfig")


def _convert(value: object, shape: type[T], place: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{place}: {error}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl writes `users: null` and `env: null` for what is empty."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _anchor_paths(body: Any, folder: Path) -> Any:
    """Paths, and commands with a slash, are relative to the file that holds them."""
    if not isinstance(body, dict):
        return body
    anchored = dict(body)
    for key, value in body.items():
        if key == "exec":
            anchored[key] = _anchor_paths(value, folder)
        elif not value or not isinstance(value, str):
            continue
        elif key in _PATH_KEYS or (key == "command" and os.path.dirname(value)):
            anchored[key] = str(folder / value)
    return anchored
