"""What a client asks for, and who it is."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from resolvers.core.caller import Caller
from resolvers.core.errors import BadUserInput


class GraphQLRequest(msgspec.Struct, rename="camel"):
    query: str | None = None
    operation_name: str | None = None
    variables: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


class Requester(msgspec.Struct):
    caller: Caller
    request_id: str
    address: str
    # For the trace context.
    headers: Mapping[str, str]
    # Whose share of the gateway it uses. It follows from the caller and the address.
    account: str = ""

    def __post_init__(self) -> None:
        self.account = account_of(self.caller.name, self.address)

    def account_for(self, kind: str) -> str:
        """Writes and subscriptions have their own, so that they do not wait behind queries."""
        return self.account if kind == "query" else f"{kind}s of {self.account}"

    @property
    def has_own_name(self) -> bool:
        """Otherwise its account may stand for any number of people."""
        return self.caller.name not in ("anonymous", "local")


def account_of(caller: str, address: str) -> str:
    return f"anonymous@{address}" if caller == "anonymous" else caller


_decoder = msgspec.json.Decoder(GraphQLRequest)


def from_json(body: bytes | msgspec.Raw) -> GraphQLRequest:
    try:
        return _decoder.decode(body)
    except msgspec.ValidationError as error:
        raise BadUserInput(f"The body is not one GraphQL request: {error}") from None
    except (ValueError, RecursionError) as error:
        raise BadUserInput(f"The body is not JSON in UTF-8: {error}") from None


def from_query_string(query_string: bytes) -> GraphQLRequest:
    try:
        given = dict(parse_qsl(query_string.decode(), errors="strict"))
    except UnicodeDecodeError:
        raise BadUserInput("The URL's parameters are not UTF-8.") from None
    return GraphQLRequest(
        given.get("query"),
        given.get("operationName"),
        json_object(given.get("variables"), "variables"),
        json_object(given.get("extensions"), "extensions"),
    )


def json_object(text: str | None, name: str) -> dict[str, Any] | None:
    try:
        found: dict[str, Any] | None = msgspec.json.decode(text or "null", type=dict | None)
    except (ValueError, RecursionError) as error:
        raise BadUserInput(f"{name} should be a JSON object: {error}") from None
    return found
