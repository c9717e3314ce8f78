"""DeviceClasses."""

from collections.abc import Iterable

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.resource_slice import DRA_GROUP, DRA_VERSIONS
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.devices import DeviceClass
from resolvers.model.source import SourceKind


class _Cel(Wire):
    expression: str


class WireSelector(Wire):
    cel: _Cel


class _Spec(Wire):
    selectors: list[WireSelector] | None = None
    extended_resource_name: str | None = None


class _Class(Wire):
    metadata: Metadata
    spec: _Spec | None = None


def read_selectors(selectors: Iterable[WireSelector] | None) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors or ())


def _read(_cluster_id: str, name: str, wire: _Class) -> DeviceClass:
    spec = wire.spec or _Spec()
    return DeviceClass(name, read_selectors(spec.selectors), spec.extended_resource_name or None)


DEVICE_CLASSES = Kind(
    name="DeviceClass",
    plural="deviceclasses",
    group=DRA_GROUP,
    versions=dict.fromkeys(DRA_VERSIONS, Version(_Class, _read)),
    record_type=DeviceClass,
    namespaced=False,
    source=SourceKind.DRA,
    optional=True,
    adds="the GPUs that pending pods ask for through DRA",
    empty_unless_saved=False,
)
