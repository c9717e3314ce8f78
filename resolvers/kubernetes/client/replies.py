"""The envelopes of lists and watches. The objects inside are left for their tables to decode."""

from typing import TypeVar

import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.kinds.wire import Wire

_Reply = TypeVar("_Reply")


class _Position(Wire):
    resource_version: str
    more: str | None = msgspec.field(default=None, name="continue")


class Page(Wire):
    metadata: _Position
    items: list[msgspec.Raw] | None


class Bookmark(Wire):
    metadata: _Position


class Event(Wire):
    type: str
    object: msgspec.Raw


class Status(Wire):
    code: int = 0
    message: str = ""


def decode_reply(data: bytes | msgspec.Raw, shape: type[_Reply]) -> _Reply:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        html = bytes(data)[:100].lstrip().startswith(b"<")
        raise UpstreamError(
            "the reply is HTML, probably from a proxy" if html else f"unreadable reply: {error}",
            hint="check that the server address leads to a Kubernetes API server",
        ) from None
