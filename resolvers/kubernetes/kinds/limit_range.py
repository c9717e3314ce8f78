"""LimitRanges."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.wire import Metadata, Quantities, Wire, read_exact
from resolvers.model.admission import Bounds, LimitRange
from resolvers.model.source import SourceKind


class _Item(Wire):
    type: str = ""
    min: Quantities | None = None
    max: Quantities | None = None
    max_limit_request_ratio: Quantities | None = None
    default: Quantities | None = None
    default_request: Quantities | None = None


class _Spec(Wire):
    limits: list[_Item] | None = None


class _LimitRange(Wire):
    metadata: Metadata
    spec: _Spec | None = None


def _read(_cluster_id: str, _key: str, wire: _LimitRange) -> LimitRange:
    items = {each.type: each for each in (wire.spec or _Spec()).limits or ()}
    item = items.get("Container", _Item())
    container, pod = _bounds(item), _bounds(items.get("Pod", _Item()))
    # As the API server fills them in, for a file that was written by hand.
    limits = container.most | read_exact(item.default)
    requests = container.least | limits | read_exact(item.default_request)
    namespace = wire.metadata.namespace or "default"
    return LimitRange(namespace, wire.metadata.name, container, pod, requests, limits)


def _bounds(item: _Item) -> Bounds:
    return Bounds(*map(read_exact, (item.min, item.max, item.max_limit_request_ratio)))


LIMIT_RANGES = Kind(
    name="LimitRange",
    plural="limitranges",
    versions={"v1": Version(_LimitRange, _read)},
    record_type=LimitRange,
    namespaced=True,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="a namespace's default requests, and its bounds on them",
    empty_unless_saved=False,
)
