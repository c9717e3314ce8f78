"""Persistent volumes, and the claims on them."""

from msgspec import Struct

from resolvers.model.constraints import NodeAffinity

# Each label, and the one that has replaced it.
ZONE_LABELS = {
    f"{prefix}/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
}


class PodVolume(Struct, frozen=True, gc=False):
    claim_name: str
    # Every pod gets a claim of its own, so another pod like it would not use this one.
    is_own: bool = False


class VolumeClaim(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    # None until it is bound.
    volume_name: str | None
    storage_class: str | None
    access_modes: tuple[str, ...] = ()
    # It is being deleted, or its volume is gone.
    problem: str | None = None
    # False for one that a manifest is about to create.
    exists: bool = True


class Volume(Struct, frozen=True, gc=False):
    name: str
    node_affinity: NodeAffinity | None
    # The older way to tie it to nodes: each zone or region label, and its values.
    zones: tuple[tuple[str, tuple[str, ...]], ...] = ()


class StorageClass(Struct, frozen=True, gc=False):
    name: str
    waits_for_pod: bool
