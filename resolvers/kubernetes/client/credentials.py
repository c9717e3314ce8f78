"""Keeps a user's credentials current, as files rotate and plugins' tokens expire."""

import asyncio
import base64
import math
import re
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from resolvers.core.errors import SettingsError, UpstreamError
from resolvers.core.tasks import Tasks
from resolvers.core.text_files import read_text
from resolvers.kubernetes.client.exec_plugin import Issued, run_plugin
from resolvers.kubernetes.client.kubeconfig import Server, User
from resolvers.kubernetes.client.tls import read_authority, read_pem, tls_context

# The kubelet replaces a token minutes before it expires. kubectl rereads as often.
_REREAD_SECONDS = 60.0
# A token is given up this early, so that it does not expire on the way.
_EXPIRY_MARGIN_SECONDS = 10.0
_HEADER_TEXT = re.compile(r"[ -~]+")


@dataclass(frozen=True)
class Credential:
    authorization: str = field(repr=False)
    # The same object for as long as the certificates stay the same.
    tls: ssl.SSLContext


class Credentials:
    """Shared by a hub's client and its children's. The constructor raises SettingsError."""

    def __init__(self, server: Server, user: User) -> None:
        self._server = server
        # Like kubectl, send nothing secret over plain HTTP.
        self._user = user if server.server.startswith("https:") else User()
        self._certificates: tuple[str, str] | None = None
        self._tasks = Tasks()
        self._renewal: asyncio.Task[None] | None = None
        self._current = self._assemble(Issued())
        # As in kubectl, a token or certificate in the kubeconfig outranks its plugin.
        has_own = self._current.authorization or _client_certificate(self._user)
        self._plugin = None if has_own else self._user.exec
        if self._plugin and self._plugin.interactive_mode == "Always":
            raise SettingsError("the credential plugin needs a terminal (interactiveMode: Always)")
        self._good_until = 0.0 if self._plugin else time.time() + _REREAD_SECONDS

    @property
    def renewing(self) -> bool:
        return self._renewal is not None and not self._renewal.done()

    async def current(self) -> Credential:
        if time.time() >= self._good_until:
            if self._renewal is None or self._renewal.done():
                self._renewal = self._tasks.start(self._renew())
            # One run serves everyone who waits, and outlives any who give up.
            await asyncio.shield(self._renewal)
        return self._current

    async def instead_of(self, refused: Credential) -> Credential | None:
        """After a 401: other credentials to try, or None when there are only the same."""
        if refused is self._current:
            self._good_until = 0.0
        fresh = await self.current()
        return None if fresh == refused else fresh

    async def aclose(self) -> None:
        await self._tasks.close()

    async def _renew(self) -> None:
        try:
            issued = await run_plugin(self._plugin, self._server) if self._plugin else Issued()
            self._current = self._assemble(issued)
        except SettingsError as error:
            if self._plugin:
                raise UpstreamError(
                    f"the credential plugin's answer is unusable: {error}"
                ) from None
            # A file caught while it is replaced: what we hold may well still be accepted.
            issued = Issued()
        self._good_until = _expiry(issued) if self._plugin else time.time() + _REREAD_SECONDS

    def _assemble(self, issued: Issued) -> Credential:
        authorization = _bearer(issued.token) if issued.token else _authorization(self._user)
        if issued.client_certificate_data:
            client = f"{issued.client_certificate_data}\n{issued.client_key_data}"
        else:
            client = _client_certificate(self._user)
        certificates = (read_authority(self._server), client)
        if certificates == self._certificates:
            return Credential(authorization, self._current.tls)
        credential = Credential(authorization, tls_context(self._server, *certificates))
        self._certificates = certificates
        return credential


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise SettingsError("as-uid, as-groups and as-user-extra need a user in `as`")
    return [("Impersonate-User", user.as_user), *headers] if user.as_user else []


def _expiry(issued: Issued) -> float:
    if issued.expiration_timestamp is None:
        return math.inf
    expires = issued.expiration_timestamp.timestamp()
    return expires - min(_EXPIRY_MARGIN_SECONDS, (expires - time.time()) / 2)


def _authorization(user: User) -> str:
    if user.token_file:
        return _bearer(read_text(Path(user.token_file)), f"the token in {user.token_file}")
    if user.token:
        return _bearer(user.token)
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if (provider := user.auth_provider) is None:
        return ""
    if token := provider.config.get("id-token"):
        return _bearer(token)
    raise SettingsError(f"auth-provider {provider.name!r} is not supported; use its exec plugin")


def _bearer(token: str, name: str = "the token") -> str:
    if not _HEADER_TEXT.fullmatch(token := token.strip()):
        raise SettingsError(f"{name} should be one line of ASCII text")
    return f"Bearer {token}"


def _client_certificate(user: User) -> str:
    certificate = read_pem(
        "client-certificate", user.client_certificate_data, user.client_certificate
    )
    key = read_pem("client-key", user.client_key_data, user.client_key)
    if bool(certificate) != bool(key):
        raise SettingsError("client-certificate and client-key are needed together")
    return f"{certificate}\n{key}" if certificate else ""
