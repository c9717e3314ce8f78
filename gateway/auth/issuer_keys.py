"""An OpenID issuer's signing keys, found by discovery and followed as they rotate."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import httpx

from gateway.settings.auth import OidcSettings
from resolvers.core.errors import UpstreamUnavailable
from resolvers.core.tasks import Tasks
from resolvers.core.tls import client_context

_log = logging.getLogger("fleetgraph.oidc")

# How long a withdrawn key may still be trusted.
KEYS_TTL = 300.0
# Tokens with made-up key ids must not become a flood of calls to the issuer.
LEAST_INTERVAL = 5.0
_DEADLINE = 5.0


class IssuerKeys:
    def __init__(self, settings: OidcSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings = settings
        self._clock = clock
        tls = client_context(settings.cacert, "auth.oidc.cacert")
        self._client = httpx.AsyncClient(verify=tls, timeout=_DEADLINE)
        self._tasks = Tasks()
        self._keys: list[dict[str, Any]] = []
        self._tried_at = float("-inf")
        self._fetching: asyncio.Task[None] | None = None
        self.failure: str | None = None
        # As the issuer spells it: some end in a slash, and tokens must match exactly.
        self.issuer = settings.issuer

    async def matching(self, key_id: str | None) -> list[dict[str, Any]]:
        """Known keys are served at once, through an outage of the issuer too."""
        if self._with_id(key_id):
            self._refresh_after(LEAST_INTERVAL if self.failure else KEYS_TTL)
        else:
            await self.load()
        keys = self._with_id(key_id)
        if not keys and self.failure:
            raise UpstreamUnavailable("oidc", "the token's issuer cannot be asked for its keys")
        return keys

    async def load(self) -> None:
        self._refresh_after(LEAST_INTERVAL)
        if self._fetching is not None:
            await asyncio.shield(self._fetching)

    async def aclose(self) -> None:
        await self._tasks.close()
        await self._client.aclose()

    def _with_id(self, key_id: str | None) -> list[dict[str, Any]]:
        return [key for key in self._keys if key_id is None or key.get("kid") == key_id]

    def _refresh_after(self, interval: float) -> None:
        if self._fetching is None and self._clock() - self._tried_at >= interval:
            self._tried_at = self._clock()
            self._fetching = self._tasks.spawn(self._refresh(), "oidc keys")

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_DEADLINE):
                await self._fetch()
            self.failure = None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError) as error:
            self.failure = str(error) or f"no answer in {_DEADLINE:g}s"
            _log.warning("cannot read the keys of %s: %s", self._settings.issuer, self.failure)
        finally:
            self._fetching = None

    async def _fetch(self) -> None:
        configured = self._settings.issuer
        discovery = await self._get(f"{configured}/.well-known/openid-configuration")
        issuer, keys_url = str(discovery.get("issuer")), str(discovery.get("jwks_uri"))
        if issuer.rstrip("/") != configured:
            raise ValueError(f"its discovery document names another issuer, {issuer!r}")
        if configured.startswith("https:") and not keys_url.startswith("https:"):
            raise ValueError("its discovery document has no https jwks_uri")
        listed = (await self._get(keys_url)).get("keys")
        if not isinstance(listed, list):
            raise ValueError("its jwks_uri lists no keys")
        self.issuer = issuer
        self._keys = [k for k in listed if isinstance(k, dict) and k.get("use", "sig") == "sig"]

    async def _get(self, url: str) -> dict[str, Any]:
        response = await self._client.get(url)
        if response.status_code != 200:
            raise ValueError(f"{url} answered HTTP {response.status_code}")
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise ValueError(f"{url} did not answer with a JSON object") from None
