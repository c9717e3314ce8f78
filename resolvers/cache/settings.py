"""The `redis` and `cache` blocks of the settings file."""

from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from resolvers.core.settings import LocalPath, Seconds, SettingsBlock

_SENTINEL_PORT = 26379


class SentinelSettings(SettingsBlock):
    addresses: tuple[str, ...] = Field(min_length=1)
    # The name under which the sentinels monitor the primary.
    service: str = Field(min_length=1)
    # The sentinels' own. The primary's is `redis.password`.
    password: SecretStr | None = None
    # For the sentinels and the primary.
    tls: bool = False
    # On the primary.
    username: str | None = None
    database: int = Field(default=0, ge=0)

    @field_validator("addresses")
    @classmethod
    def _check_addresses(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        for address in addresses:
            _host_and_port(address)
        return addresses

    @property
    def hosts_and_ports(self) -> list[tuple[str, int]]:
        return [_host_and_port(address) for address in self.addresses]


class RedisSettings(SettingsBlock):
    # A secret, since it may hold the password.
    url: SecretStr | None = None
    sentinel: SentinelSettings | None = None
    password: SecretStr | None = None
    cacert: LocalPath | None = None
    # Replicas share one. Deployments that must share nothing take different ones.
    prefix: str = Field(default="fleetgraph", min_length=1)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        if not _is_redis_url(url.get_secret_value()):
            raise ValueError("should be a URL such as redis://host:6379/0, or rediss:// for TLS")
        return url

    @model_validator(mode="after")
    def _check_connection(self) -> Self:
        if (self.url is None) == (self.sentinel is None):
            raise ValueError("give either url or sentinel")
        if self.cacert and self.url and not self.url.get_secret_value().startswith("rediss://"):
            raise ValueError("cacert needs a rediss:// URL; this one would connect without TLS")
        if self.cacert and self.sentinel and not self.sentinel.tls:
            raise ValueError("cacert needs sentinel.tls; without it nothing would use TLS")
        return self


class CacheSettings(SettingsBlock):
    ttl: Seconds = Field(default=5.0, gt=0)
    max_stale: Seconds = 600.0
    # The deadline of one fetch from an upstream.
    timeout: Seconds = Field(default=3.0, gt=0)


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and "@" not in address and parts.hostname and parts.port != 0:
            return parts.hostname, parts.port or _SENTINEL_PORT
    raise ValueError("each should be a host and a port, such as sentinel-0:26379")


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if url.startswith("unix://"):
            return bool(parts.path)
        database = parts.path.strip("/") or "0"
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text may quote the password
        return False
    return url.startswith(("redis://", "rediss://")) and reachable and database.isdigit()
