"""ResourceClaimTemplates."""

from sys import intern

import msgspec

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.resource_claim import read_claim_spec
from resolvers.kubernetes.kinds.resource_slice import DRA_GROUP, DRA_VERSIONS, NOTHING
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.devices import ClaimSpec, ClaimTemplate
from resolvers.model.source import SourceKind


class _Spec(Wire):
    spec: msgspec.Raw = NOTHING


class _Template(Wire):
    metadata: Metadata
    spec: _Spec | None = None


def _read(_cluster_id: str, _key: str, wire: _Template) -> ClaimTemplate:
    namespace, name = intern(wire.metadata.namespace or "default"), wire.metadata.name
    try:
        return ClaimTemplate(namespace, name, read_claim_spec(bytes((wire.spec or _Spec()).spec)))
    except ValueError as error:
        return ClaimTemplate(namespace, name, ClaimSpec(), str(error)[:200])


CLAIM_TEMPLATES = Kind(
    name="ResourceClaimTemplate",
    plural="resourceclaimtemplates",
    group=DRA_GROUP,
    versions=dict.fromkeys(DRA_VERSIONS, Version(_Template, _read)),
    record_type=ClaimTemplate,
    namespaced=True,
    source=SourceKind.DRA,
    optional=True,
    adds="exact placement of pods that claim devices",
    empty_unless_saved=False,
)
