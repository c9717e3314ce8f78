"""Checks an OpenID issuer's JWTs, and grants roles by group."""

import time
from typing import Any

import jwt

from gateway.auth.claims import check_audience, read_caller
from gateway.auth.issuer_keys import IssuerKeys
from gateway.bounded import BoundedCache
from gateway.settings.auth import OidcSettings
from resolvers.core.caller import Caller
from resolvers.core.errors import Unauthenticated

# A signature costs as much to check as a small query does to run, so the result is kept briefly.
_VERIFIED_TTL = 30.0
_MOST_VERIFIED = 10_000
# For an issuer whose clock runs ahead. Expiry gets none, since subscriptions end by it.
_CLOCK_SKEW = 60
EXPIRED = "The token has expired."
_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: EXPIRED,
    jwt.ImmatureSignatureError: "The token is not valid yet.",
    jwt.InvalidIssuerError: "The token comes from another issuer.",
    jwt.InvalidAlgorithmError: "The token's signing algorithm is not accepted.",
    jwt.MissingRequiredClaimError: "The token needs the claims exp and iss.",
}


class OidcVerifier:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._keys = IssuerKeys(settings)
        self._verified: BoundedCache[bytes, tuple[Caller, float]] = BoundedCache(_MOST_VERIFIED)

    async def verify(self, token: str, digest: bytes) -> Caller:
        verified = self._verified.get(digest)
        if verified is not None and time.time() < verified[1]:
            return verified[0]
        try:
            claims = await self._claims(token)
        except jwt.PyJWTError as error:
            raise Unauthenticated(_REASONS.get(type(error), "The token is not valid.")) from None
        expires_at = float(claims["exp"])
        if expires_at <= time.time():
            raise Unauthenticated(EXPIRED)
        check_audience(claims, self._settings)
        caller = read_caller(claims, self._settings, expires_at)
        self._verified.put(digest, (caller, min(expires_at, time.time() + _VERIFIED_TTL)))
        return caller

    async def aclose(self) -> None:
        await self._keys.aclose()

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        algorithm = header.get("alg")
        if algorithm not in self._settings.algorithms:
            raise jwt.InvalidAlgorithmError
        for key in await self._keys.matching(header.get("kid")):
            if usable := _usable(key, algorithm):
                try:
                    return self._decode(token, usable)
                except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                    continue  # a token with no key id may match a later key
        raise jwt.InvalidSignatureError

    def _decode(self, token: str, key: jwt.PyJWK) -> dict[str, Any]:
        return jwt.decode(
            token,
            key,
            algorithms=self._settings.algorithms,
            issuer=self._keys.issuer,
            leeway=_CLOCK_SKEW,
            # The audience may be in another claim, so `check_audience` does that.
            options={"require": ["exp", "iss"], "verify_aud": False},
        )


def _usable(key: dict[str, Any], algorithm: str) -> jwt.PyJWK | None:
    """None for a key of another algorithm, or a malformed one, which must not spoil the rest."""
    try:
        return jwt.PyJWK(key, algorithm) if key.get("alg", algorithm) == algorithm else None
    except (jwt.PyJWTError, ValueError, TypeError):
        return None
