"""Turns what went wrong with a call into an error that names the cause and the hint."""

import os
import re
import ssl
from collections.abc import Iterable, Iterator

import httpx
import msgspec

from resolvers.core.errors import UpstreamError

_MESSAGE_LIMIT = 1000
_HINTS = {
    401: "renew the credentials in the kubeconfig",
    403: "grant the gateway's user this permission; docs/kubernetes.md lists what it needs",
    429: "wait, or give the gateway's user a larger share in API Priority and Fairness",
}
_CHECK_ADDRESS = "check `server` in the kubeconfig, and that it can be reached from here"


class Cause(msgspec.Struct, frozen=True):
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct, rename="camel"):
    causes: tuple[Cause, ...] | None = None
    retry_after_seconds: float | None = None


class _Status(msgspec.Struct):
    message: str = ""
    reason: str = ""
    details: _Details | None = None


class ApiError(UpstreamError):
    """An HTTP error. `reason` and `causes` are those of its Status, and empty without one."""

    def __init__(
        self, response: httpx.Response, body: bytes, *, is_write: bool, secrets: Iterable[str]
    ) -> None:
        code, status = response.status_code, _read_status(body, secrets)
        details = status.details or _Details()
        self.reason = status.reason
        self.causes = details.causes or ()
        # The server's own words, without our preface.
        self.detail = status.message[:_MESSAGE_LIMIT]
        super().__init__(
            f"the API server answered {code}: {self.detail or _describe_other(response)}",
            hint=_HINTS.get(code, None if status.message else _CHECK_ADDRESS),
            status=code,
            retry_after=_retry_after(response) or details.retry_after_seconds,
            maybe_applied=is_write and code >= 500,
        )


def _read_status(body: bytes, secrets: Iterable[str]) -> _Status:
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (ValueError, RecursionError):
        return _Status()
    # A refused impersonation quotes the value, which for a Clusternet child is its token.
    for secret in secrets:
        status.message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", status.message)
    return status


def _describe_other(response: httpx.Response) -> str:
    phrase = httpx.codes.get_reason_phrase(response.status_code) or "an unknown status"
    if "html" in response.headers.get("content-type", ""):
        return f"{phrase}, as an HTML page, probably from a proxy"
    return phrase


def _retry_after(response: httpx.Response) -> float | None:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else None


def no_answer(seconds: float, *, maybe_applied: bool = False) -> UpstreamError:
    message = f"the API server did not answer in {seconds:g} s"
    return UpstreamError(message, hint=_CHECK_ADDRESS, maybe_applied=maybe_applied)


def still_signing_in(seconds: float) -> UpstreamError:
    return UpstreamError(
        f"the credential plugin has not finished after {seconds:g} s",
        hint="run kubectl with the same kubeconfig, and sign in if it asks",
    )


def silent_watch(seconds: float) -> UpstreamError:
    message = f"the API server did not end a watch within {seconds:g} s, so the connection is dead"
    return UpstreamError(message, hint=_CHECK_ADDRESS)


def broken_call(error: Exception, *, maybe_applied: bool) -> UpstreamError:
    message, hint = _diagnose(error)
    return UpstreamError(message, hint=hint, maybe_applied=maybe_applied)


def _diagnose(error: Exception) -> tuple[str, str]:
    # httpx's own messages are left out, as some quote headers or the reply.
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"the API server's certificate was not accepted: {cause.verify_message}"
            return problem, "check certificate-authority and tls-server-name in the kubeconfig"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None):
            problem = f"TLS with the API server failed: {cause.reason.lower().replace('_', ' ')}"
            return problem, "check the scheme of `server`, and the client certificate"
    if isinstance(error, httpx.ProxyError):
        return "the proxy refused to connect to the API server", "check proxy-url or HTTPS_PROXY"
    if isinstance(error, httpx.ConnectError):
        return f"cannot connect to the API server: {_system_reason(causes)}", _CHECK_ADDRESS
    if isinstance(error, httpx.LocalProtocolError):
        return "a header for the API server holds a line break", "check the tokens and user names"
    return "the API server's answer broke off or was not HTTP", _CHECK_ADDRESS


def _system_reason(causes: list[BaseException]) -> str:
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return os.strerror(cause.errno).lower() if cause.errno > 0 else "its name is unknown"
    return "the connection was closed"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
