"""Runs a kubeconfig's credential plugin, such as those of EKS, GKE and AKS."""

import asyncio
import base64
import os
import re
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.kubeconfig import Exec, Server
from resolvers.kubernetes.client.tls import read_authority

# Cloud command lines take seconds to start. One that takes this long is waiting for a person.
_TIMEOUT = 60.0
_CLUSTER_CONFIG = "client.authentication.k8s.io/exec"
# Words this long may be secrets.
_LONG_WORD = re.compile(r"\S{24,}")


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


async def run_plugin(plugin: Exec, server: Server) -> Issued:
    process = await _start(plugin, server)
    try:
        async with asyncio.timeout(_TIMEOUT):
            output, stderr_text = await process.communicate()
    except TimeoutError:
        raise _failure(plugin, f"did not finish in {_TIMEOUT:g} s") from None
    finally:
        if process.returncode is None:
            await _kill(process)
    if process.returncode:
        raise _failure(plugin, f"exited with status {process.returncode}", _last_line(stderr_text))
    return _read_output(plugin, output)


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, TimeoutError):
        process.kill()
        async with asyncio.timeout(1):  # Its own children may hold the pipes open.
            await process.wait()


async def _start(plugin: Exec, server: Server) -> asyncio.subprocess.Process:
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, server)
    try:
        return await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        hint = " ".join(plugin.install_hint.split()) or "install it where the gateway runs"
        raise _failure(plugin, f"could not be started: {reason}", hint) from None


def _exec_info(plugin: Exec, server: Server) -> str:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        cluster = {
            "server": server.server,
            "tls-server-name": server.tls_server_name,
            "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(
                read_authority(server).encode()
            ).decode(),
            "proxy-url": server.proxy_url,
            "disable-compression": server.disable_compression,
            "config": {each.name: each.extension for each in server.extensions}.get(
                _CLUSTER_CONFIG
            ),
        }
        spec["cluster"] = {key: value for key, value in cluster.items() if value}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return msgspec.json.encode(info).decode()


def _read_output(plugin: Exec, output: bytes) -> Issued:
    try:
        credential = msgspec.json.decode(output, type=_ExecCredential)
    except ValueError as error:
        raise _failure(plugin, f"printed no ExecCredential: {error}") from None
    issued = credential.status
    if credential.api_version != plugin.api_version:
        problem = f"answered with another apiVersion than {plugin.api_version}"
        raise _failure(plugin, problem, "update the plugin, or its apiVersion in the kubeconfig")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise _failure(plugin, "printed only one of a certificate and its key")
    if not issued.token and not issued.client_certificate_data:
        raise _failure(plugin, "printed neither a token nor a certificate")
    return issued


def _last_line(stderr_text: bytes) -> str | None:
    lines = stderr_text.decode(errors="replace").strip().splitlines()
    return f"it said: {_LONG_WORD.sub('…', lines[-1])[:300]!r}" if lines else None


def _failure(plugin: Exec, problem: str, hint: str | None = None) -> UpstreamError:
    # The arguments are left out: they may hold a client secret.
    return UpstreamError(
        f"the credential plugin {os.path.basename(plugin.command)} {problem}",
        hint=hint or "run kubectl with the same kubeconfig to see why, and sign in if it asks",
    )
