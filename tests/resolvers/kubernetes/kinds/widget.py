"""A made-up kind, as one module."""

from operator import attrgetter

from msgspec import Struct

from resolvers.kubernetes.kinds.kind import Index, Kind, Version
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.source import SourceKind


class Widget(Struct, frozen=True):
    namespace: str
    name: str
    colour: str


class _Spec(Wire):
    colour: str


class _V1(Wire):
    metadata: Metadata
    spec: _Spec


class _V1Beta1(Wire):
    metadata: Metadata
    paint: str


def _widget(metadata, colour):
    return Widget(metadata.namespace or "default", metadata.name, colour)


COUNT_BY_COLOUR = Index(attrgetter("colour"), len)
WIDGETS = Kind(
    name="Widget",
    plural="widgets",
    group="example.com",
    versions={
        "v1": Version(_V1, lambda _cluster, _key, w: _widget(w.metadata, w.spec.colour)),
        "v1beta1": Version(_V1Beta1, lambda _cluster, _key, w: _widget(w.metadata, w.paint)),
    },
    record_type=Widget,
    namespaced=True,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="the colours of toys",
    indexes=[COUNT_BY_COLOUR],
)
