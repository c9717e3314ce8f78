"""OpenTelemetry traces. Imported only when an endpoint is set, as the SDK is slow to load."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

_TRACES_PATH = "/v1/traces"
_EXPORT_SECONDS = 3


class Tracing:
    def __init__(self, endpoint: str) -> None:
        named = Resource.create({"service.name": "fleetgraph"})
        self._provider = TracerProvider(resource=named.merge(OTELResourceDetector().detect()))
        url = endpoint.removesuffix(_TRACES_PATH) + _TRACES_PATH
        exporter = OTLPSpanExporter(url, timeout=_EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        # The adapters take their tracer from the global provider.
        trace.set_tracer_provider(self._provider)
        self._tracer = self._provider.get_tracer("fleetgraph")

    @contextmanager
    def operation(
        self, kind: str, name: str | None, request_id: str, headers: Mapping[str, str]
    ) -> Iterator[None]:
        """Continues the router's trace. The document is left out: its literals are user data."""
        attributes = {"graphql.operation.type": kind, "fleetgraph.request_id": request_id}
        if name:
            attributes["graphql.operation.name"] = name
        with self._tracer.start_as_current_span(
            kind, propagate.extract(headers), trace.SpanKind.SERVER, attributes
        ):
            yield

    def close(self) -> None:
        """Blocks while the last spans are sent."""
        self._provider.shutdown()
