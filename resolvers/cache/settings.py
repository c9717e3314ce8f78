"""The `redis` and `cache` blocks of the settings file."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from resolvers.core.settings import LocalPath, Seconds, SettingsBlock


class RedisSettings(SettingsBlock):
    # A secret, since it may hold the password.
    url: SecretStr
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
    def _check_tls(self) -> Self:
        if self.cacert and not self.url.get_secret_value().startswith("rediss://"):
            raise ValueError("cacert needs a rediss:// URL; this one would connect without TLS")
        return self


class CacheSettings(SettingsBlock):
    ttl: Seconds = Field(default=5.0, gt=0)
    max_stale: Seconds = 600.0
    # The deadline of one fetch from an upstream.
    timeout: Seconds = Field(default=3.0, gt=0)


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
