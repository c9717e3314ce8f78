"""Signing in to KubeBlocks Cloud, by HTTP Digest with MD5 or SHA-256 and qop=auth."""

from collections.abc import Generator

import httpx

from resolvers.core.errors import UpstreamError


class Digest(httpx.DigestAuth):
    """Names the cause where httpx would fail with an error that is not one of its own."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        try:
            yield from super().auth_flow(request)
        except (KeyError, ValueError, NotImplementedError, httpx.ProtocolError):
            # Else the challenge that failed would be answered first in every later call.
            self._last_challenge = None
            raise UpstreamError(
                "its Digest challenge is malformed, or asks for an unsupported algorithm or qop",
                hint="give a token in place of access_key and secret_key",
                status=401,
            ) from None
