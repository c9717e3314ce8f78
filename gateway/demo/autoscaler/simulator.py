"""A simulated externalgrpc cloud provider, served in the running event loop."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from gateway.demo.autoscaler.cloud import Cloud, CloudError
from gateway.demo.autoscaler.methods import Generation, Methods
from gateway.demo.faults import Fault, Garbage, Html, LostReply, Simulator, Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.serving import LOOPBACK, authority, explain_bind_errors
from resolvers.core.errors import SettingsError
from resolvers.upstreams.autoscaler.externalgrpc_pb2 import DESCRIPTOR

__all__ = ["AutoscalerSimulator", "Generation", "MutualTls"]

_SERVICE = DESCRIPTOR.services_by_name["CloudProvider"]
_Code = grpc.StatusCode
# How gRPC clients read a proxy's HTTP status. Any other is UNKNOWN.
_HTTP_STATUSES = {
    400: _Code.INTERNAL,
    401: _Code.UNAUTHENTICATED,
    403: _Code.PERMISSION_DENIED,
    404: _Code.UNIMPLEMENTED,
    **dict.fromkeys((429, 502, 503, 504), _Code.UNAVAILABLE),
}
_Call = grpc.aio.ServicerContext[bytes, bytes]


@dataclass(frozen=True)
class MutualTls:
    """PEM text: the server's own certificate and key, and the authority of its clients."""

    cert: bytes
    key: bytes
    cacert: bytes


class AutoscalerSimulator(Simulator):
    """Seed it through `cloud`. `calls` counts by method, `group_calls` by method and group."""

    def __init__(
        self,
        kubernetes: KubernetesSimulator,
        *,
        generation: Generation = Generation.NEW,
        bare_ids: bool = False,
        tls: MutualTls | None = None,
        host: str = LOOPBACK,
        port: int = 0,
    ) -> None:
        """With `bare_ids`, an instance's id is only the last part of its node's providerID."""
        super().__init__()
        self.host, self.port = host, port
        self.cloud = Cloud(kubernetes, text_status=generation is Generation.OLD)
        self.group_calls: Counter[tuple[str, str]] = Counter()
        # A method that is taken out of here answers UNIMPLEMENTED.
        self.methods = Methods(self.cloud, generation, bare_ids=bare_ids).by_name
        self._tls = tls
        self._server: grpc.aio.Server | None = None

    @property
    def address(self) -> str:
        return authority(self.host, self.port)

    async def start(self) -> None:
        if self._server is not None:
            return
        await self._check_port()
        # Cleanup is there to be counted: nobody should call it.
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            method: grpc.unary_unary_rpc_method_handler(partial(self._serve, method))
            for method in (*_SERVICE.methods_by_name, "Cleanup")
        }
        server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)],
            options=[("grpc.so_reuseport", 0)],
        )
        self.port = self._bind(server)
        self.cloud.publish_status()
        await server.start()
        self._server = server

    async def stop(self) -> None:
        server, self._server = self._server, None
        if server is not None:
            await server.stop(grace=None)

    async def _check_port(self) -> None:
        """gRPC would print an error of its own, and raise one that names no cause."""
        with explain_bind_errors(self.host, self.port):
            loop = asyncio.get_running_loop()
            (await loop.create_server(asyncio.Protocol, self.host, self.port)).close()

    def _bind(self, server: grpc.aio.Server) -> int:
        try:
            if (tls := self._tls) is None:
                return server.add_insecure_port(self.address)
            credentials = grpc.ssl_server_credentials([(tls.key, tls.cert)], tls.cacert, True)
            return server.add_secure_port(self.address, credentials)
        except RuntimeError:
            raise SettingsError(f"cannot listen on {self.address}: is it in use?") from None

    async def _serve(self, method: str, data: bytes, call: _Call) -> bytes:
        fault = await self.admit(method)
        if isinstance(fault, Garbage):
            return b"\x0a\xff\xff\xff"
        await _abort_for(fault, call)
        try:
            reply = self._answer(method, data)
        except NotImplementedError:
            await call.abort(_Code.UNIMPLEMENTED, f"method {method} not implemented")
        except CloudError as error:
            await call.abort(_Code.UNKNOWN, str(error))
        if isinstance(fault, LostReply):
            await call.abort(_Code.UNAVAILABLE, "Connection reset by peer")
        return reply

    def _answer(self, method: str, data: bytes) -> bytes:
        if method not in self.methods:
            raise NotImplementedError
        request = GetMessageClass(_SERVICE.methods_by_name[method].input_type).FromString(data)
        if group := getattr(request, "id", None):
            self.group_calls[method, group] += 1
        return self.methods[method](request).SerializeToString()


async def _abort_for(fault: Fault | None, call: _Call) -> None:
    if isinstance(fault, Status | Html):
        text = fault.body if isinstance(fault, Status) else ""
        code = _HTTP_STATUSES.get(fault.code, _Code.UNKNOWN)
        await call.abort(code, text or f"Received http2 header with status: {fault.code}")
