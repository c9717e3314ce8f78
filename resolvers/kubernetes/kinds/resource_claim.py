"""ResourceClaims. One that cannot be read is kept, so that the node that it holds can say so."""

from sys import intern
from typing import Annotated, Literal

import msgspec

from resolvers.core.sharing import shared_cache
from resolvers.kubernetes.kinds.device_class import WireSelector, read_selectors
from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.resource_slice import DRA_GROUP, DRA_VERSIONS, NOTHING, read_size
from resolvers.kubernetes.kinds.wire import (
    Metadata,
    Quantities,
    Wire,
    WireToleration,
    read_labels,
    read_tolerations,
)
from resolvers.model.devices import (
    AllocatedDevice,
    ClaimSpec,
    DeviceConstraint,
    DeviceRequest,
    ResourceClaim,
)
from resolvers.model.source import SourceKind


class _Capacity(Wire):
    requests: Quantities | None = None


class _Request(Wire):
    name: str = ""
    # v1beta1 has its fields here instead.
    exactly: "_Request | None" = None
    first_available: "list[_Request] | None" = None
    device_class_name: str = ""
    selectors: list[WireSelector] | None = None
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 1
    admin_access: bool | None = None
    tolerations: tuple[WireToleration, ...] | None = None
    capacity: _Capacity | None = None


class _Constraint(Wire):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None


class _Devices(Wire):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None


class _Spec(Wire):
    devices: _Devices | None = None


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    consumed_capacity: Quantities | None = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Field(Wire):
    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class _Term(Wire):
    match_fields: list[_Field] | None = None


class _NodeSelector(Wire):
    node_selector_terms: list[_Term] | None = None


class _Allocation(Wire):
    devices: msgspec.Raw = NOTHING
    node_selector: _NodeSelector | None = None


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[Wire] | None = None


class _Claim(Wire):
    metadata: Metadata
    spec: msgspec.Raw = NOTHING
    status: _Status | None = None


_decode_results = msgspec.json.Decoder(_Results | None).decode


def _read(_cluster_id: str, _key: str, wire: _Claim) -> ResourceClaim:
    status, metadata = wire.status or _Status(), wire.metadata
    allocation = status.allocation
    spec, devices, problem = ClaimSpec(), None, None
    try:
        devices = _devices(allocation.devices) if allocation else None
        spec = read_claim_spec(bytes(wire.spec))
    except ValueError as error:
        problem = str(error)[:200]
    return ResourceClaim(
        namespace=intern(metadata.namespace or "default"),
        name=metadata.name,
        labels=read_labels(metadata.labels),
        spec=spec,
        devices=devices,
        node_name=_node_name(allocation.node_selector) if allocation else None,
        consumers=len(status.reserved_for or ()),
        problem=problem,
        terminating=metadata.deletion_timestamp is not None,
    )


@shared_cache(maxsize=1024)  # the claims of one template share a record
def read_claim_spec(data: bytes) -> ClaimSpec:
    """Raises ValueError."""
    spec: _Spec | None = msgspec.json.decode(data, type=_Spec | None)
    devices = (spec.devices if spec else None) or _Devices()
    return ClaimSpec(
        tuple(
            (each.name, tuple(map(_request, each.first_available or [each.exactly or each])))
            for each in devices.requests or ()
        ),
        tuple(
            DeviceConstraint(each.requests or (), each.match_attribute)
            for each in devices.constraints or ()
        ),
    )


def _request(wire: _Request) -> DeviceRequest:
    amounts = (wire.capacity.requests if wire.capacity else None) or {}
    return DeviceRequest(
        device_class=wire.device_class_name,
        selectors=read_selectors(wire.selectors),
        count=None if wire.allocation_mode == "All" else wire.count or 1,
        admin_access=bool(wire.admin_access),
        tolerations=read_tolerations(wire.tolerations or ()),
        is_share=bool(amounts),
        capacity=tuple((name, read_size(amount)) for name, amount in amounts.items()),
        name=wire.name,
    )


def _devices(data: msgspec.Raw) -> tuple[AllocatedDevice, ...]:
    results = (_decode_results(data) or _Results()).results or ()
    return tuple(_allocated(each) for each in results if not each.admin_access)


def _allocated(result: _Result) -> AllocatedDevice:
    own = f"{result.driver}/"
    consumed = {
        name.removeprefix(own): read_size(amount)
        for name, amount in (result.consumed_capacity or {}).items()
    }
    device_id = intern(result.driver), intern(result.pool), intern(result.device)
    return AllocatedDevice(device_id, consumed or None)


def _node_name(selector: _NodeSelector | None) -> str | None:
    for term in (selector.node_selector_terms if selector else None) or ():
        for each in term.match_fields or ():
            if (each.key, each.operator) == ("metadata.name", "In") and each.values:
                return intern(each.values[0])
    return None


def _nodes_of(claim: ResourceClaim) -> set[str]:
    """GPU drivers name a pool after its node, which serves where an allocation names none."""
    return {claim.node_name} if claim.node_name else {each.id[1] for each in claim.devices or ()}


RESOURCE_CLAIMS = Kind(
    name="ResourceClaim",
    plural="resourceclaims",
    group=DRA_GROUP,
    versions=dict.fromkeys(DRA_VERSIONS, Version(_Claim, _read)),
    record_type=ResourceClaim,
    namespaced=True,
    source=SourceKind.DRA,
    optional=True,
    adds="the GPUs that pods hold through DRA",
    nodes_of=_nodes_of,
    problem_of=lambda each: each.problem,
)
