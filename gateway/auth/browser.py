"""Keeps web pages elsewhere from using a gateway that their visitor's browser can reach."""

import re
from functools import lru_cache

from gateway.settings.model import ServerSettings
from resolvers.core.errors import Forbidden

# Hosts that no stranger can point at us through public DNS: addresses, bare names, and the
# suffixes kept for private use.
_PRIVATE_HOST = re.compile(
    r"\[[0-9a-f:.]+\]|[0-9.]+|[\w-]+|[\w.-]+\.(localhost|local|internal|svc)", re.ASCII
)
_PORT = re.compile(r"\.?(:[0-9]*)?$")


class BrowserGuard:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._allows_host = lru_cache(maxsize=64)(self._judge_host)

    def check_host(self, host: str) -> None:
        """For callers with no token. DNS rebinding leaves the stranger's name in Host."""
        if not self._allows_host(host):
            raise Forbidden(
                f"Requests without a token are not served under the name {host[:100]!r}. "
                "If that name is yours, add it to server.allowed_hosts."
            )

    def allows_origin(self, origin: str | None, host: str) -> bool:
        """For WebSockets, to which browsers apply no CORS. Other clients send no Origin."""
        if origin is None or "*" in self._settings.cors_origins:
            return True
        own = (f"http://{host}".lower(), f"https://{host}".lower())
        return origin.lower() in (*own, *self._settings.cors_origins)

    def _judge_host(self, host: str) -> bool:
        name = _PORT.sub("", host.lower(), count=1)
        allowed = self._settings.allowed_hosts
        return "*" in allowed or name in allowed or _PRIVATE_HOST.fullmatch(name) is not None
