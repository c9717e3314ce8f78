"""One gRPC channel to a provider, whose failures name their cause."""

import ssl
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from resolvers.cache import KeyRefused
from resolvers.errors import SettingsError, UpstreamError
from resolvers.fleet.source import SourceKind
from resolvers.sources.autoscaler.externalgrpc_pb2 import DESCRIPTOR
from resolvers.sources.autoscaler.settings import AutoscalerSettings
from resolvers.telemetry import upstream_call
from resolvers.text_files import read_text

Reply = TypeVar("Reply", bound=Message)

_SERVICE = DESCRIPTOR.services_by_name["CloudProvider"].full_name
_OPTIONS = (
    # By default a channel goes on failing for 8-15 s after a provider is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # A repeated resize would count twice.
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", 16 * 2**20),
)
_LONGEST_DETAIL = 300
_Code = grpc.StatusCode
# These leave open whether the provider acted.
_UNANSWERED = (_Code.DEADLINE_EXCEEDED, _Code.UNAVAILABLE, _Code.CANCELLED, _Code.INTERNAL)


class Unimplemented(KeyRefused):
    """The provider does not have this method, or not for this group."""


class Channel:
    def __init__(self, cluster_id: str, settings: AutoscalerSettings, timeout: float) -> None:
        self._timeout = timeout
        self._cluster_id = cluster_id
        self._address = settings.address
        self._credentials = _read_credentials(settings)
        # Opened at the first call, since a channel belongs to the loop that made it.
        self._channel: grpc.aio.Channel | None = None

    async def call(self, method: str, request: Message, reply_type: type[Reply]) -> Reply:
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        send = self._open().unary_unary(f"/{_SERVICE}/{method}")
        with upstream_call(SourceKind.AUTOSCALER, self._cluster_id, method):
            try:
                reply = await send(request.SerializeToString(), timeout=self._timeout)
            except grpc.aio.AioRpcError as error:
                raise self._explain(method, error) from None
            return parse(reply_type, reply, method)

    async def aclose(self) -> None:
        if self._channel is not None:
            await self._channel.close()

    def _open(self) -> grpc.aio.Channel:
        if self._channel is None:
            target = f"dns:///{self._address}"
            self._channel = (
                grpc.aio.secure_channel(target, self._credentials, _OPTIONS)
                if self._credentials
                else grpc.aio.insecure_channel(target, _OPTIONS)
            )
        return self._channel

    def _explain(self, method: str, error: grpc.aio.AioRpcError) -> UpstreamError:
        code, detail = error.code(), " ".join((error.details() or "").split())[:_LONGEST_DETAIL]
        # The reference server says so in a plain error for a group that has no options.
        if code is _Code.UNIMPLEMENTED or detail.lower().endswith("not implemented"):
            return Unimplemented(
                f"{self._address} does not implement {method}",
                cure="point autoscaler.address at an externalgrpc cloud provider",
            )
        if code is _Code.DEADLINE_EXCEEDED:
            message = f"{method} timed out after {self._timeout:g} s"
            return UpstreamError(message, cure="read the provider's log", maybe_applied=True)
        if detail.startswith(("failed to connect", "errors resolving", "DNS resolution failed")):
            return self._explain_connection(detail)
        message = f"{method} answered {code.name}: {detail}"
        if code in (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED):
            return UpstreamError(message, cure="check autoscaler.cert and autoscaler.key")
        if code in _UNANSWERED:
            return UpstreamError(message, cure="read the provider's log", maybe_applied=True)
        return KeyRefused(message, cure="read the provider's log")

    def _explain_connection(self, detail: str) -> UpstreamError:
        cure = "check autoscaler.address, and that the provider is running"
        if not detail.startswith("failed to connect"):
            return UpstreamError(f"cannot resolve {self._address}", cure=cure)
        if "refused" in detail:
            return UpstreamError(f"{self._address} refused the connection", cure=cure)
        if self._credentials:
            cure = (
                "check that the provider speaks TLS, that cacert signed its certificate for this "
                "host name, and that it trusts cert"
            )
        else:
            cure += "; if it speaks TLS, set cert, key and cacert"
        cause = detail.rpartition("last error: ")[2]
        return UpstreamError(f"cannot connect to {self._address}: {cause}", cure=cure)


def parse(message_type: type[Reply], data: bytes, method: str) -> Reply:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise UpstreamError(
            f"the reply to {method} is not valid protobuf",
            cure="point autoscaler.address at an externalgrpc cloud provider",
            maybe_applied=True,
        ) from None


def _read_credentials(settings: AutoscalerSettings) -> grpc.ChannelCredentials | None:
    if not (settings.cert and settings.key and settings.cacert):
        return None
    cacert, key, cert = (
        read_text(path).encode() for path in (settings.cacert, settings.key, settings.cert)
    )
    _check_pem(settings.cacert, settings.key, settings.cert)
    return grpc.ssl_channel_credentials(cacert, key, cert)


def _check_pem(cacert: Path, key: Path, cert: Path) -> None:
    """gRPC accepts any bytes, and then fails every call without saying why."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cacert)
    except ssl.SSLError:
        raise SettingsError(f"autoscaler.cacert: {cacert} holds no PEM certificate") from None
    try:
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise SettingsError(
            f"autoscaler.cert and key: {cert} and {key} are not a PEM certificate "
            "and its unencrypted key"
        ) from None
