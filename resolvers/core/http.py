"""What the REST adapters share: one client, failures that name their cause, tolerant lists."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx
import msgspec

from resolvers.core.errors import ReplyTooLarge, SettingsError, UpstreamError
from resolvers.core.http_body import BodyTooLarge, limit_body
from resolvers.core.http_errors import (
    TRANSPORT_ERRORS,
    Cause,
    describe_status,
    diagnose,
    is_html,
    retry_after,
)
from resolvers.core.proxy import find_proxy
from resolvers.core.telemetry import upstream_call
from resolvers.core.throttling import retry_throttled
from resolvers.core.tls import client_context

T = TypeVar("T")
Record = TypeVar("Record")

_log = logging.getLogger("fleetgraph.sources")
# httpx spends more CPU on each call as its pool grows; past this it gets slower, not faster.
_CONCURRENCY = 8
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "fleetgraph"}
_CHECK_URL = "check the url, with its port and path prefix"
_HINTS = {
    401: "check the credentials",
    403: "give these credentials the right to make this call",
    404: _CHECK_URL,
    429: "raise cache.ttl, or the upstream's rate limit",
}
_FAILURES = {
    Cause.UNTRUSTED_CERTIFICATE: (
        "the TLS certificate of {host} is not trusted ({detail})",
        "name its CA with cacert or SSL_CERT_FILE",
    ),
    Cause.TLS: ("TLS with {host} failed ({detail})", "check that it speaks https"),
    Cause.PROXY: ("the proxy would not connect to {host}", "check HTTPS_PROXY and NO_PROXY"),
    Cause.UNKNOWN_HOST: ("the name of {host} does not resolve", _CHECK_URL),
    Cause.REFUSED: ("{host} refused the connection", f"start the upstream, or {_CHECK_URL}"),
    Cause.UNREACHABLE: ("cannot connect to {host}: {detail}", _CHECK_URL),
    Cause.BAD_HEADER: ("a header cannot be sent", "check the credentials for line breaks"),
    Cause.BROKEN_REPLY: ("the reply from {host} broke off or was not HTTP", _CHECK_URL),
}


class StatusError(UpstreamError):
    """An answer other than 2xx. `body` is for the adapter alone: it may hold anything."""

    def __init__(self, call: str, response: httpx.Response, body: bytes) -> None:
        status = response.status_code
        page = " with an HTML page, probably a proxy's" if is_html(body) else ""
        super().__init__(
            f"{call} answered HTTP {describe_status(status)}{page}",
            hint=_HINTS.get(status, _CHECK_URL if status < 500 else "read the upstream's log"),
            status=status,
            retry_after=retry_after(response.headers),
            maybe_applied=status >= 500 and status not in (501, 503),
        )
        self.body = body


class RestClient:
    def __init__(
        self,
        kind: Enum,
        scope: str,
        base_url: str,
        *,
        max_reply_bytes: int,
        auth: httpx.Auth | None = None,
        headers: Mapping[str, str] | None = None,
        cacert: Path | None = None,
    ) -> None:
        self._kind, self._scope = kind, scope
        self._max_reply_bytes = max_reply_bytes
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        try:
            url = httpx.URL(base_url)
        except httpx.InvalidURL:
            raise SettingsError(f"the {kind.value.lower()} url of {scope} is not valid") from None
        self._host = url.netloc.decode()
        # By the rules of Kubernetes clients: httpx's own would send loopback to the proxy too.
        proxy = find_proxy(base_url)
        self._client = httpx.AsyncClient(
            # httpx logs URLs, so a password in this one moves to a header.
            base_url=url.copy_with(userinfo=b""),
            auth=auth or (httpx.BasicAuth(url.username, url.password) if url.userinfo else None),
            headers={**_HEADERS, **(headers or {})},
            verify=client_context(cacert, f"the cacert of {scope}"),
            proxy=proxy,
            trust_env=False,
            timeout=None,
            # A hook, since httpx itself reads the reply that brings a Digest challenge.
            event_hooks={"response": [self._limit_body]},
        )

    async def request(
        self,
        method: str,
        path: str,
        *,
        call: str,
        params: Mapping[str, str | int] | None = None,
        body: object = None,
        timeout: float = 10.0,
    ) -> bytes:
        request = self._client.build_request(
            method,
            path,
            params=params,
            content=None if body is None else msgspec.json.encode(body),
            headers=None if body is None else {"Content-Type": "application/json"},
        )
        return await retry_throttled(lambda: self._attempt(request, call, timeout))

    async def json(
        self,
        method: str,
        path: str,
        shape: type[T],
        *,
        call: str,
        params: Mapping[str, str | int] | None = None,
        body: object = None,
        timeout: float = 10.0,
    ) -> T:
        reply = await self.request(
            method, path, call=call, params=params, body=body, timeout=timeout
        )
        try:
            return msgspec.json.decode(reply, type=shape, strict=False)
        except msgspec.ValidationError as error:
            problem = f"JSON of another shape ({str(error)[:200]})"
        except (ValueError, RecursionError):
            page = "an HTML page, probably a proxy's or a login form"
            problem = page if is_html(reply) else "something that is not valid JSON"
        raise UpstreamError(f"{call} answered {problem}", hint=_CHECK_URL, maybe_applied=True)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _attempt(self, request: httpx.Request, call: str, timeout: float) -> bytes:
        async with self._slots:
            with upstream_call(self._kind, self._scope, call):
                try:
                    async with asyncio.timeout(timeout):
                        return await self._exchange(request, call)
                except TimeoutError:
                    raise UpstreamError(
                        f"{call} timed out: no answer from {self._host} within {timeout:g} s",
                        hint="check that the upstream is running and that no firewall is between",
                        maybe_applied=True,
                    ) from None
                except BodyTooLarge:
                    what = f"the reply to {call}"
                    raise ReplyTooLarge(what, self._max_reply_bytes, maybe_applied=True) from None
                except TRANSPORT_ERRORS as error:
                    raise _transport_failure(error, call, self._host) from None

    async def _exchange(self, request: httpx.Request, call: str) -> bytes:
        async with aclosing(await self._client.send(request, stream=True)) as response:
            body = b"".join([chunk async for chunk in response.aiter_bytes()])
        if not response.is_success:
            raise StatusError(call, response, body)
        return body

    async def _limit_body(self, response: httpx.Response) -> None:
        limit_body(response, self._max_reply_bytes)


def segment(text: str) -> str:
    """Keeps any text one segment of a path. Bare dots would name its parent."""
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def decode_each(
    raws: Iterable[msgspec.Raw], shape: type[T], convert: Callable[[T], Record], *, what: str
) -> tuple[tuple[Record, ...], tuple[str, ...]]:
    """The records that can be read, and a short text for each of the others."""
    decoder = msgspec.json.Decoder(shape, strict=False)
    records, malformed = [], []
    for position, raw in enumerate(raws, 1):
        try:
            records.append(convert(decoder.decode(raw)))
        except (ValueError, OverflowError) as error:
            malformed.append(f"{what} {position} of the list: {str(error)[:200]}")
    if malformed:
        _log_once(len(malformed), malformed[0])
    return tuple(records), tuple(malformed)


@lru_cache(maxsize=1024)  # the same records come back with every fetch
def _log_once(count: int, first: str) -> None:
    _log.warning("left out %d malformed record(s) of a list; the first: %r", count, first)


def _transport_failure(error: Exception, call: str, host: str) -> UpstreamError:
    cause, detail = diagnose(error)
    problem, hint = _FAILURES[cause]
    sent = not isinstance(error, httpx.ConnectError | httpx.ProxyError | httpx.LocalProtocolError)
    message = f"{call} failed: {problem.format(host=host, detail=detail)}"
    return UpstreamError(message, hint=hint, maybe_applied=sent)
