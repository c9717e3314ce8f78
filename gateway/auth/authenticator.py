"""Turns an Authorization header into a caller."""

from hashlib import sha256

from gateway.auth.oidc import OidcVerifier
from gateway.settings.auth import AuthSettings
from gateway.settings.model import is_loopback
from resolvers.core.caller import Caller, Grant, Role
from resolvers.core.errors import Forbidden, Unauthenticated

# Whoever can run the command, or reach a gateway that has no auth block, holds its credentials.
OWNER = Caller("local", (Grant(Role.ADMIN),))


class Authenticator:
    def __init__(self, settings: AuthSettings | None) -> None:
        self._is_open = settings is None
        self._static = _static_callers(settings) if settings else {}
        self._oidc = OidcVerifier(settings.oidc) if settings and settings.oidc else None
        role = settings.anonymous if settings else None
        self.anonymous = Caller("anonymous", (Grant(role),)) if role else None

    async def identify(self, authorization: str | None, address: str) -> Caller:
        if self._is_open:
            # The settings hold our own server to loopback, but not one that embeds the app.
            if address != "127.0.0.1" and not is_loopback(address):
                raise Forbidden("With no auth block, this gateway serves its own machine only.")
            return OWNER
        # A wrong token is refused, never demoted, unless there is nothing to check it against.
        if authorization and (self._static or self._oidc):
            return await self._bearer(authorization)
        if self.anonymous is None:
            raise Unauthenticated("Send a token in the header 'Authorization: Bearer <token>'.")
        return self.anonymous

    async def _bearer(self, authorization: str) -> Caller:
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("The Authorization header should read 'Bearer <token>'.")
        token = token.strip()
        digest = _digest(token)
        if caller := self._static.get(digest):
            return caller
        if self._oidc is None:
            raise Unauthenticated("The token is not valid.")
        return await self._oidc.verify(token, digest)

    async def aclose(self) -> None:
        if self._oidc is not None:
            await self._oidc.aclose()


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a comparison takes tells nothing."""
    return sha256(token.encode()).digest()


def _static_callers(settings: AuthSettings) -> dict[bytes, Caller]:
    callers: dict[bytes, Caller] = {}
    for entry in settings.tokens:
        digest = _digest(entry.token.get_secret_value())
        earlier = callers[digest].grants if digest in callers else ()
        callers[digest] = Caller(entry.name, (*earlier, entry.grant))
    return callers
