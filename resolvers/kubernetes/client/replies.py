"""The envelopes of lists and watches. The objects inside are left for their tables to decode."""

from typing import TypeVar

import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.core.http_errors import is_html

_Reply = TypeVar("_Reply")


class _Position(msgspec.Struct, rename="camel"):
    resource_version: str
    more: str | None = msgspec.field(default=None, name="continue")


class Page(msgspec.Struct, gc=False):
    metadata: _Position
    items: list[msgspec.Raw] | None


class Bookmark(msgspec.Struct, gc=False):
    metadata: _Position


class Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class Status(msgspec.Struct, gc=False):
    code: int = 0
    message: str = ""


def decode_reply(data: bytes | msgspec.Raw, shape: type[_Reply]) -> _Reply:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        html = is_html(bytes(data))
        raise UpstreamError(
            "the reply is HTML, probably from a proxy" if html else f"unreadable reply: {error}",
            hint="check that the server address leads to a Kubernetes API server",
        ) from None
