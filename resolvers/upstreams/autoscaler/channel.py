"""One gRPC channel to a provider, whose failures name their cause."""

from contextlib import suppress
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from resolvers.cache import KeyRefused
from resolvers.core.errors import ReplyTooLarge, SettingsError, UpstreamError
from resolvers.core.telemetry import upstream_call
from resolvers.core.throttling import retry_throttled
from resolvers.model.source import SourceKind
from resolvers.upstreams.autoscaler.externalgrpc_pb2 import DESCRIPTOR
from resolvers.upstreams.autoscaler.settings import AutoscalerSettings
from resolvers.upstreams.autoscaler.tls import read_pem

Reply = TypeVar("Reply", bound=Message)

_SERVICE = DESCRIPTOR.services_by_name["CloudProvider"].full_name
_OPTIONS = (
    # By default a channel goes on failing for 8-15 s after a provider is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # A repeated resize would count twice.
    ("grpc.enable_retries", 0),
    # gRPC would send even loopback calls through `http_proxy`.
    ("grpc.enable_http_proxy", 0),
)
# gRPC keeps its options in a C int.
_MOST_BYTES = 2**31 - 1
_LONGEST_DETAIL = 300
_Code = grpc.StatusCode
# These leave open whether the provider acted.
_UNANSWERED = (_Code.DEADLINE_EXCEEDED, _Code.UNAVAILABLE, _Code.CANCELLED, _Code.INTERNAL)
# How gRPC words a reply that is plain HTTP. It reads a 404 as UNIMPLEMENTED, and a 500 as UNKNOWN.
_PLAIN_HTTP = "Received http2 header with status"
_NOT_A_PROVIDER = "point autoscaler.address at an externalgrpc cloud provider"


class Unreachable(UpstreamError):
    """The call was never sent."""


class Unimplemented(KeyRefused):
    """The provider does not have this method, or not for this group."""


class Channel:
    def __init__(
        self, cluster_id: str, settings: AutoscalerSettings, timeout: float, max_reply_bytes: int
    ) -> None:
        self._timeout = timeout
        self._max_reply_bytes = min(max_reply_bytes, _MOST_BYTES)
        self._cluster_id = cluster_id
        self._address = settings.address
        self._settings = settings
        self._pem = read_pem(settings)
        # Opened at the first call, since a channel belongs to the loop that made it.
        self._channel: grpc.aio.Channel | None = None

    async def call(self, method: str, request: Message, reply_type: type[Reply]) -> Reply:
        return await retry_throttled(lambda: self._attempt(method, request, reply_type))

    async def _attempt(self, method: str, request: Message, reply_type: type[Reply]) -> Reply:
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        send = self._open().unary_unary(f"/{_SERVICE}/{method}")
        with upstream_call(SourceKind.AUTOSCALER, self._cluster_id, method):
            try:
                reply = await send(request.SerializeToString(), timeout=self._timeout)
            except grpc.aio.AioRpcError as error:
                failure = self._explain(method, error)
                if isinstance(failure, Unreachable):
                    await self._take_renewed_files()
                raise failure from None
            return _parse(reply_type, reply, method)

    async def aclose(self) -> None:
        if self._channel is not None:
            await self._channel.close()

    def _open(self) -> grpc.aio.Channel:
        if self._channel is None:
            target, pem = f"dns:///{self._address}", self._pem
            options = (*_OPTIONS, ("grpc.max_receive_message_length", self._max_reply_bytes))
            self._channel = (
                grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(*pem), options)
                if pem
                else grpc.aio.insecure_channel(target, options)
            )
        return self._channel

    async def _take_renewed_files(self) -> None:
        """A certificate matters only to a new connection, so this waits for one to fail."""
        with suppress(SettingsError):  # caught halfway through a renewal
            if (pem := read_pem(self._settings)) != self._pem:
                old, self._pem, self._channel = self._channel, pem, None
                if old is not None:
                    await old.close(grace=self._timeout)

    def _explain(self, method: str, error: grpc.aio.AioRpcError) -> UpstreamError:
        code, detail = error.code(), " ".join((error.details() or "").split())[:_LONGEST_DETAIL]
        if _PLAIN_HTTP in detail:
            message = f"{method} was answered by something other than gRPC: {detail}"
            if f"{_PLAIN_HTTP}: 429" in detail:
                return UpstreamError(message, hint="raise the proxy's rate limit", status=429)
            passed_on = f"{_PLAIN_HTTP}: 4" not in detail
            return UpstreamError(message, hint=_NOT_A_PROVIDER, maybe_applied=passed_on)
        # The reference server says so in a plain error for a group that has no options.
        if code is _Code.UNIMPLEMENTED or detail.lower().endswith("not implemented"):
            message = f"{self._address} does not implement {method}"
            return Unimplemented(message, hint=_NOT_A_PROVIDER)
        if code is _Code.DEADLINE_EXCEEDED:
            message = f"{method} timed out after {self._timeout:g} s"
            return UpstreamError(message, hint="read the provider's log", maybe_applied=True)
        if code is _Code.RESOURCE_EXHAUSTED and f"vs. {self._max_reply_bytes})" in detail:
            what = f"the reply to {method}"
            return ReplyTooLarge(what, self._max_reply_bytes, maybe_applied=True)
        if detail.startswith(("failed to connect", "errors resolving", "DNS resolution failed")):
            return self._explain_connection(detail)
        message = f"{method} answered {code.name}: {detail}"
        if code in (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED):
            return UpstreamError(message, hint="check autoscaler.cert and autoscaler.key")
        if code in _UNANSWERED:
            return UpstreamError(message, hint="read the provider's log", maybe_applied=True)
        return KeyRefused(message, hint="read the provider's log")

    def _explain_connection(self, detail: str) -> Unreachable:
        hint = "check autoscaler.address, and that the provider is running"
        if not detail.startswith("failed to connect"):
            return Unreachable(f"cannot resolve {self._address}", hint=hint)
        if "refused" in detail:
            return Unreachable(f"{self._address} refused the connection", hint=hint)
        if self._pem:
            hint = (
                "check that the provider speaks TLS, that cacert signed its certificate for this "
                "host name, and that it trusts cert"
            )
        else:
            hint += "; if it speaks TLS, set cert, key and cacert"
        cause = detail.rpartition("last error: ")[2]
        return Unreachable(f"cannot connect to {self._address}: {cause}", hint=hint)


def _parse(message_type: type[Reply], data: bytes, method: str) -> Reply:
    try:
        return message_type.FromString(data)
    except DecodeError:
        message = f"the reply to {method} is not valid protobuf"
        raise UpstreamError(message, hint=_NOT_A_PROVIDER, maybe_applied=True) from None
