"""Turns what went wrong with a call into an error that names the cause and the hint."""

import re
from collections.abc import Iterable

import httpx
import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.core.http_errors import Cause, diagnose, retry_after

_MESSAGE_LIMIT = 1000
_HINTS = {
    401: "renew the credentials in the kubeconfig",
    403: "grant the gateway's user this permission; docs/kubernetes.md lists what it needs",
    429: "wait, or give the gateway's user a larger share in API Priority and Fairness",
}
_CHECK_ADDRESS = "check `server` in the kubeconfig, and that it can be reached from here"
_FAILURES = {
    Cause.UNTRUSTED_CERTIFICATE: (
        "the API server's certificate was not accepted: {}",
        "check certificate-authority and tls-server-name in the kubeconfig",
    ),
    Cause.TLS: (
        "TLS with the API server failed: {}",
        "check the scheme of `server`, and the client certificate",
    ),
    Cause.PROXY: (
        "the proxy refused to connect to the API server",
        "check proxy-url or HTTPS_PROXY",
    ),
    Cause.UNKNOWN_HOST: ("cannot connect to the API server: its name is unknown", _CHECK_ADDRESS),
    Cause.REFUSED: ("cannot connect to the API server: connection refused", _CHECK_ADDRESS),
    Cause.UNREACHABLE: ("cannot connect to the API server: {}", _CHECK_ADDRESS),
    Cause.BAD_HEADER: (
        "a header for the API server holds a line break",
        "check the tokens and user names",
    ),
    Cause.BROKEN_REPLY: ("the API server's answer broke off or was not HTTP", _CHECK_ADDRESS),
}


class StatusCause(msgspec.Struct, frozen=True):
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct, rename="camel"):
    causes: tuple[StatusCause, ...] | None = None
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
            retry_after=retry_after(response.headers) or details.retry_after_seconds,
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
    cause, detail = diagnose(error)
    message, hint = _FAILURES[cause]
    return UpstreamError(message.format(detail), hint=hint, maybe_applied=maybe_applied)
