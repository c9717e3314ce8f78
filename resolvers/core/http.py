"""What the REST adapters share: one client, failures that name their cause, tolerant lists."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx
import msgspec
from socksio import SOCKSError

from resolvers.core.errors import ReplyTooLarge, SettingsError, UpstreamError
from resolvers.core.telemetry import upstream_call
from resolvers.core.text_files import read_text
from resolvers.kubernetes.client.kubeconfig import Server
from resolvers.kubernetes.client.route import find_proxy
from resolvers.model.source import SourceKind

T = TypeVar("T")
Record = TypeVar("Record")

_log = logging.getLogger("fleetgraph.sources")
# httpx spends more CPU on each call as its pool grows; past this it gets slower, not faster.
_CONCURRENCY = 8
_CHECK_URL = "check the url, with its port and path prefix"
_HINTS = {
    401: "check the credentials",
    403: "give these credentials the right to make this call",
    404: _CHECK_URL,
    429: "raise cache.ttl, or the upstream's rate limit",
}


class StatusError(UpstreamError):
    """An answer other than 2xx. `body` is for the adapter alone: it may hold anything."""

    def __init__(self, call: str, response: httpx.Response, body: bytes) -> None:
        status = response.status_code
        page = " with an HTML page, probably a proxy's" if _is_html(body) else ""
        super().__init__(
            f"{call} answered HTTP {_describe_status(status)}{page}",
            hint=_HINTS.get(status, _CHECK_URL if status < 500 else "read the upstream's log"),
            status=status,
            retry_after=_retry_after(response.headers),
            maybe_applied=status >= 500 and status not in (501, 503),
        )
        self.body = body


class RestClient:
    def __init__(
        self,
        kind: SourceKind,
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
        proxy = find_proxy(Server(server=base_url))
        self._client = httpx.AsyncClient(
            # httpx logs URLs, so a password in this one moves to a header.
            base_url=url.copy_with(userinfo=b""),
            auth=auth or (httpx.BasicAuth(url.username, url.password) if url.userinfo else None),
            headers={"Accept": "application/json", "User-Agent": "fleetgraph", **(headers or {})},
            verify=_trusting(cacert) if cacert else _default_trust(),
            proxy=proxy,
            trust_env=False,
            timeout=None,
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
                except (httpx.HTTPError, OSError, SOCKSError) as error:
                    raise _transport_failure(error, call, self._host) from None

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
            problem = page if _is_html(reply) else "something that is not valid JSON"
        raise UpstreamError(f"{call} answered {problem}", hint=_CHECK_URL, maybe_applied=True)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _exchange(self, request: httpx.Request, call: str) -> bytes:
        response = await self._client.send(request, stream=True)
        try:
            body = await self._read(response, call)
        finally:
            await response.aclose()
        if not response.is_success:
            raise StatusError(call, response, body)
        return body

    async def _read(self, response: httpx.Response, call: str) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > self._max_reply_bytes:
                what = f"the reply to {call}"
                raise ReplyTooLarge(what, self._max_reply_bytes, maybe_applied=True)
        return bytes(body)


def segment(text: str) -> str:
    """Keeps any text one segment of a path. Bare dots would climb it."""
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
            _log_once(malformed[-1])
    return tuple(records), tuple(malformed)


@lru_cache(maxsize=1024)  # the same record comes back with every fetch
def _log_once(problem: str) -> None:
    _log.warning("left out a malformed record: %r", problem)


@cache  # loading the certificates is most of the cost of a client
def _default_trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _trusting(cacert: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=read_text(cacert) or "empty")
    except (ssl.SSLError, TypeError):
        raise SettingsError(f"{cacert} holds no PEM certificate") from None


def _transport_failure(error: Exception, call: str, host: str) -> UpstreamError:
    """In our own words: those of httpx can quote a header or a part of the reply."""
    sent = not isinstance(error, httpx.ConnectError | httpx.ProxyError | httpx.LocalProtocolError)
    problem, hint = _diagnose(error, host)
    return UpstreamError(f"{call} failed: {problem}", hint=hint, maybe_applied=sent)


def _diagnose(error: Exception, host: str) -> tuple[str, str]:
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"the TLS certificate of {host} is not trusted ({cause.verify_message})"
            return problem, "name its CA with cacert or SSL_CERT_FILE"
        if isinstance(cause, ssl.SSLError) and cause.errno == ssl.SSL_ERROR_SSL:
            return f"TLS with {host} failed ({cause.reason})", "check that it speaks https"
        if isinstance(cause, socket.gaierror):
            return f"the name of {host} does not resolve", _CHECK_URL
        if isinstance(cause, ConnectionRefusedError):
            return f"{host} refused the connection", f"start the upstream, or {_CHECK_URL}"
    if isinstance(error, httpx.ProxyError):
        return f"the proxy would not connect to {host}", "check HTTPS_PROXY and NO_PROXY"
    if isinstance(error, httpx.LocalProtocolError):
        return "a header cannot be sent", "check the credentials for line breaks"
    if isinstance(error, httpx.ConnectError):
        return f"cannot connect to {host}", _CHECK_URL
    return f"the reply from {host} broke off or was not HTTP", _CHECK_URL


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):  # one for each address of the host
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__


def _is_html(body: bytes) -> bool:
    return body[:200].lstrip().startswith(b"<")


def _describe_status(status: int) -> str:
    try:
        return f"{status} {HTTPStatus(status).phrase}"
    except ValueError:
        return str(status)


def _retry_after(headers: httpx.Headers) -> float | None:
    seconds = headers.get("Retry-After") or headers.get("X-Ratelimit-Reset") or ""
    return float(seconds) if seconds.isdecimal() else None
