"""The `Compute` part of an agent's config, without its secrets."""

import re

from msgspec import field

from resolvers.core.duration import parse_duration
from resolvers.upstreams.bacalhau.records import Allocation, ComputeConfig
from resolvers.upstreams.bacalhau.wire import Wire

_SCHEME = re.compile(r"(?:[a-zA-Z]+://)?")
_QUERY = re.compile(r"[?#]")


class _Auth(Wire):
    # Clear text in 1.5.0 and 1.5.1.
    token: str | None = None


class _Heartbeat(Wire):
    interval: str | None = None
    info_update_interval: str | None = None
    resource_update_interval: str | None = None


class _Allocated(Wire):
    cpu: str | None = field(default=None, name="CPU")
    memory: str | None = None
    disk: str | None = None
    gpu: str | None = field(default=None, name="GPU")


class _Tls(Wire):
    ca_cert: str | None = field(default=None, name="CACert")
    required: bool | None = field(default=None, name="RequireTLS")


class Compute(Wire):
    enabled: bool | None = None
    orchestrators: list[str] | None = None
    auth: _Auth | None = None
    heartbeat: _Heartbeat | None = None
    allocated_capacity: _Allocated | None = None
    allow_listed_local_paths: list[str] | None = None
    tls: _Tls | None = field(default=None, name="TLS")

    def record(self, node_name: str) -> ComputeConfig:
        heartbeat, tls = self.heartbeat or _Heartbeat(), self.tls or _Tls()
        allocated = self.allocated_capacity or _Allocated()
        return ComputeConfig(
            node_name=node_name,
            enabled=bool(self.enabled),
            orchestrators=tuple(map(_without_credentials, self.orchestrators or ())),
            auth_token_set=bool(self.auth and self.auth.token),
            heartbeat_interval=_duration(heartbeat.interval),
            info_update_interval=_duration(heartbeat.info_update_interval),
            resource_update_interval=_duration(heartbeat.resource_update_interval),
            allocated_capacity=Allocation(
                allocated.cpu, allocated.memory, allocated.disk, allocated.gpu
            ),
            allow_listed_local_paths=tuple(self.allow_listed_local_paths or ()),
            require_tls=bool(tls.required),
            ca_cert_path=tls.ca_cert or None,
        )


class Config(Wire):
    compute: Compute | None = None
    # Wraps the rest from 1.5.2 on.
    wrapped: "Config | None" = field(default=None, name="config")


def _without_credentials(address: str) -> str:
    """No URL parser: the scheme is optional here, and passwords are seldom escaped."""
    rest = _SCHEME.sub("", address, count=1)
    scheme = address.removesuffix(rest)
    credentials, _, host = rest.rpartition("@")
    # With an @ after a ?, either side of it may be the secret.
    return scheme + ("(hidden)" if _QUERY.search(credentials) else _QUERY.split(host)[0])


def _duration(text: str | None) -> int | None:
    try:
        return parse_duration(text or "")
    except ValueError:
        return None
