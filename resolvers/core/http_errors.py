"""Finds out why an HTTP call failed. Each client words the cause in terms of its own settings.

The messages of httpx are never passed on: some quote a header or a part of the reply.
"""

import os
import socket
import ssl
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from enum import Enum, auto

import httpx
from socksio import SOCKSError

# httpx lets TLS and SOCKS errors through as they are.
TRANSPORT_ERRORS = (httpx.HTTPError, OSError, SOCKSError)


class Cause(Enum):
    UNTRUSTED_CERTIFICATE = auto()
    TLS = auto()
    PROXY = auto()
    UNKNOWN_HOST = auto()
    REFUSED = auto()
    UNREACHABLE = auto()
    BAD_HEADER = auto()
    BROKEN_REPLY = auto()


def diagnose(error: Exception) -> tuple[Cause, str]:
    """The cause, and what the system says of it, if anything."""
    chain = list(_chain(error))
    for each in chain:
        if isinstance(each, ssl.SSLCertVerificationError):
            return Cause.UNTRUSTED_CERTIFICATE, each.verify_message
        if isinstance(each, ssl.SSLError) and getattr(each, "reason", None):
            return Cause.TLS, each.reason.lower().replace("_", " ")
    if isinstance(error, httpx.ProxyError):
        return Cause.PROXY, ""
    if isinstance(error, httpx.LocalProtocolError):
        return Cause.BAD_HEADER, ""
    if isinstance(error, httpx.ConnectError):
        return _why_not_connected(chain)
    return Cause.BROKEN_REPLY, ""


def describe_status(status: int) -> str:
    return f"{status} {httpx.codes.get_reason_phrase(status)}".rstrip()


def is_html(body: bytes) -> bool:
    return body[:200].lstrip().startswith(b"<")


def retry_after(headers: httpx.Headers) -> float | None:
    text = headers.get("Retry-After") or headers.get("X-Ratelimit-Reset") or ""
    if text.isdecimal():
        return float(text)
    try:
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _why_not_connected(chain: list[BaseException]) -> tuple[Cause, str]:
    for each in chain:
        if isinstance(each, socket.gaierror):
            return Cause.UNKNOWN_HOST, ""
        if isinstance(each, ConnectionRefusedError):
            return Cause.REFUSED, ""
        if isinstance(each, OSError) and each.errno and not isinstance(each, ssl.SSLError):
            return Cause.UNREACHABLE, os.strerror(each.errno).lower()
    return Cause.UNREACHABLE, "the connection was closed"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):  # one for each address of the host
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
