"""Builders of DRA objects in `resource.k8s.io/v1`, which a real API server accepts too."""

from collections.abc import Mapping, Sequence

from gateway.demo.objects import Json

API_VERSION = "resource.k8s.io/v1"
NVIDIA = "gpu.nvidia.com"
ADDRESS = "resource.kubernetes.io/pciBusID"


def device(
    name: str,
    attributes: Mapping[str, str | int | Json],
    memory: str | None = None,
    **fields: object,
) -> Json:
    """An attribute that is a dict is given as it is, such as {"version": "9.0.0"}."""
    wrapped = {
        key: value
        if isinstance(value, dict)
        else {"int" if type(value) is int else "string": value}
        for key, value in attributes.items()
    }
    capacity = {"capacity": {"memory": {"value": memory}}} if memory else {}
    return {"name": name, "attributes": wrapped, **capacity, **fields}


def nvidia_card(
    node: str,
    index: int,
    product: str = "NVIDIA H100 80GB HBM3",
    memory: str = "81559Mi",
    **fields: object,
) -> Json:
    attributes: dict[str, str | int | Json] = {
        "type": "gpu",
        "uuid": f"GPU-{node}-{index}",
        "productName": product,
        "brand": "Nvidia",
        "cudaComputeCapability": {"version": "9.0.0"},
        "driverVersion": {"version": "580.105.8"},
        ADDRESS: f"0000:{0x10 + index:02x}:00.0",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{index // 2:02x}",
    }
    return device(f"gpu-{index}", attributes, memory, **fields)


def resource_slice(
    node: str, devices: Sequence[Json], driver: str = NVIDIA, *, part: int = 0, **spec: object
) -> Json:
    """Its pool is named after its node. `spec` overrides keys."""
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    own = {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices)}
    return _object("ResourceSlice", {"name": f"{node}-{driver}-{part}"}, own | spec)


def device_class(
    name: str = NVIDIA, driver: str = NVIDIA, kind: str | None = "gpu", **spec: object
) -> Json:
    expression = f"device.driver == '{driver}'"
    if kind:
        expression += f" && device.attributes['{driver}'].type == '{kind}'"
    return _object("DeviceClass", {"name": name}, {"selectors": selectors(expression), **spec})


def selectors(*expressions: str) -> list[Json]:
    return [{"cel": {"expression": each}} for each in expressions]


def claim_spec(count: int = 1, class_name: str = NVIDIA, **request: object) -> Json:
    exactly = {"deviceClassName": class_name, "allocationMode": "ExactCount", "count": count}
    return {"devices": {"requests": [{"name": "gpus", "exactly": exactly | request}]}}


def resource_claim(name: str, spec: Json | None = None, namespace: str = "default") -> Json:
    return _object("ResourceClaim", {"name": name, "namespace": namespace}, spec or claim_spec())


def claim_template(name: str, spec: Json, namespace: str = "default") -> Json:
    return _object("ResourceClaimTemplate", {"name": name, "namespace": namespace}, {"spec": spec})


def allocated_claim(
    name: str,
    node: str,
    devices: Sequence[str],
    driver: str = NVIDIA,
    namespace: str = "default",
    **result: object,
) -> Json:
    """With the status that the scheduler gives it. `result` adds to each device's."""
    results = [
        {"request": "gpus", "driver": driver, "pool": node, "device": each, **result}
        for each in devices
    ]
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [on_node]}}
    claim = resource_claim(name, claim_spec(len(devices), driver), namespace)
    return claim | {"status": {"allocation": allocation}}


def using(*claim_names: str) -> Json:
    """For a pod's spec."""
    claims = [
        {"name": f"claim-{n}", "resourceClaimName": name} for n, name in enumerate(claim_names)
    ]
    return {"resourceClaims": claims}


def from_template(name: str) -> Json:
    """For a pod's spec."""
    return {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": name}]}


def _object(kind: str, metadata: Json, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
