"""Metrics and spans of upstream calls. The gateway decides whether anything exports them."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum

from opentelemetry import trace
from prometheus_client import Histogram

_tracer = trace.get_tracer("fleetgraph")
# Labelled by kind, not by source: a hub can bring any number of children.
_calls = Histogram(
    "fleetgraph_upstream_call_seconds",
    "Duration of calls to upstreams.",
    ["kind", "call", "outcome"],
)


@contextmanager
def upstream_call(kind: Enum, scope: str, call: str) -> Iterator[None]:
    """Times and traces one call. `call` comes from a fixed set, never from an id or a URL."""
    label = kind.value.lower()
    started, outcome = time.perf_counter(), "error"
    with _span(f"{label} {call}", scope):
        try:
            yield
            outcome = "ok"
        finally:
            _calls.labels(label, call, outcome).observe(time.perf_counter() - started)


def _span(name: str, scope: str) -> AbstractContextManager[object]:
    """Only within an operation: each watch of each cluster would otherwise be a trace."""
    if not trace.get_current_span().is_recording():
        return nullcontext()
    return _tracer.start_as_current_span(
        name, kind=trace.SpanKind.CLIENT, attributes={"fleetgraph.scope": scope}
    )
