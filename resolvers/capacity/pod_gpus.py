"""The cards that a pod takes: by its requests, and through its claims."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from resolvers.capacity.gpu.dra_drivers import DRIVERS, is_accelerator_driver
from resolvers.capacity.gpu.schemes import cards_requested
from resolvers.model.devices import DeviceClass, DeviceRequest, PodClaim, ResourceClaim
from resolvers.model.gpu import WHOLE_CARD_RESOURCES, is_gpu_resource
from resolvers.model.node import Node
from resolvers.model.pod import Pod

# The forms in which drivers' own classes say what they select.
_DRIVER = re.compile(r"""device\.driver\s*==\s*['"]([^'"]+)['"]""")
_TYPE = re.compile(r"""\]\.type\s*==\s*['"]([^'"]+)['"]""")
# Every class serves the extended resource of this prefix and its own name.
_CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
_NO_AMOUNTS: dict[str, int] = {}


class _Size(NamedTuple):
    # Either is None when it cannot be told.
    cards: float | None
    is_gpu: bool | None


_NO_GPU, _SOME_GPU, _UNKNOWN = _Size(0.0, False), _Size(None, True), _Size(None, None)


class PodGpus(NamedTuple):
    """Of one cluster. `claims` and `classes` are None where they cannot be read."""

    nodes: Mapping[str, Node]
    claims: Mapping[str, ResourceClaim] | None
    classes: Mapping[str, DeviceClass] | None

    def cards(self, pod: Pod) -> float | None:
        """Pods that share a claim take equal parts of it. None if that cannot be told."""
        node = self.nodes.get(pod.node_name or "")
        layout = node.gpu_layout if node else None
        if pod.node_name and not pod.claims:
            return cards_requested(pod.amounts, layout, pod.shares)
        amounts, sizes = self._parts(pod, node)
        if (plain := cards_requested(amounts, layout, pod.shares)) is None:
            return None
        if plain:  # A claim that cannot be read does not hide what a device plugin gives.
            sizes = [each for each in sizes if each != _UNKNOWN]
        claimed = _sum(sizes).cards
        return None if claimed is None else plain + claimed

    def requests_gpu(self, pod: Pod) -> bool | None:
        if pod.node_name and not pod.claims:
            return pod.requests_gpu
        amounts, sizes = self._parts(pod, self.nodes.get(pod.node_name or ""))
        is_plain = pod.requests_gpu and (pod.node_name or any(map(is_gpu_resource, amounts)))
        return bool(is_plain) or _sum(sizes).is_gpu

    def _parts(self, pod: Pod, node: Node | None) -> tuple[Mapping[str, int], list[_Size]]:
        """Its plain requests that DRA does not serve, and the size of all that it does."""
        claims = {e.claim_name: e for e in pod.claims if pod.node_name or not e.resources}
        sizes = [self._size(pod, each, node) for each in claims.values()]
        if pod.node_name:
            return without_claimed_requests(pod).amounts, sizes
        # The scheduler has yet to make a claim of the requests that a class serves.
        served = {name: each for name in pod.amounts if (each := self._class_serving(name))}
        sizes += [
            self._asked_exactly(DeviceRequest(each, count=pod.amounts[name]))
            for name, each in served.items()
            if pod.amounts[name]
        ]
        return {name: n for name, n in pod.amounts.items() if name not in served}, sizes

    def _class_serving(self, resource: str) -> str | None:
        if "/" not in resource or resource in WHOLE_CARD_RESOURCES:
            return None
        if resource.startswith(_CLASS_RESOURCE):
            return resource.removeprefix(_CLASS_RESOURCE)
        classes = (self.classes or {}).values()
        return next((each.name for each in classes if each.extended_resource == resource), None)

    def _size(self, pod: Pod, used: PodClaim, node: Node | None) -> _Size:
        key = f"{pod.namespace}/{used.claim_name}"
        if node and node.devices and (held := node.devices.cards_by_claim.get(key)):
            return _Size(held.cards / (held.pods or 1), True)
        claim = self.claims.get(key) if self.claims and used.claim_name else None
        if claim is None or claim.problem:
            return _UNKNOWN
        if claim.devices is None:
            return _sum([self._asked(each) for _, each in claim.spec.requests])
        if not any(is_accelerator_driver(each.id[0]) for each in claim.devices):
            return _NO_GPU
        # It is allocated, and this pod has yet to join it.
        home = self.nodes.get(claim.node_name or "")
        held = home.devices.cards_by_claim.get(key) if home and home.devices else None
        return _Size(held.cards / (held.pods + 1), True) if held else _SOME_GPU

    def _asked(self, alternatives: tuple[DeviceRequest, ...]) -> _Size:
        sizes = set(map(self._asked_exactly, alternatives))
        if len(sizes) == 1:
            return sizes.pop()
        return _SOME_GPU if all(each.is_gpu for each in sizes) else _UNKNOWN

    def _asked_exactly(self, request: DeviceRequest) -> _Size:
        if request.admin_access:
            return _NO_GPU
        if (device_class := (self.classes or {}).get(request.device_class)) is None:
            return _UNKNOWN
        text = " && ".join(device_class.selectors)
        if "||" in text or "!" in text or (driver := _DRIVER.search(text)) is None:
            return _UNKNOWN
        if not is_accelerator_driver(driver[1]):
            return _NO_GPU
        kind = _TYPE.search(text)
        is_whole = kind and driver[1] in DRIVERS and kind[1] in DRIVERS[driver[1]].whole_types
        if is_whole and request.count and not request.is_share:
            return _Size(float(request.count), True)
        return _SOME_GPU


def without_claimed_requests(pod: Pod) -> Pod:
    """A request that DRA serves is counted as the claim that the scheduler made for it."""
    if not (claimed := {name for each in pod.claims for name in each.resources}):
        return pod
    return replace(
        pod, amounts={n: amount for n, amount in pod.amounts.items() if n not in claimed}
    )


def _sum(sizes: list[_Size]) -> _Size:
    cards, kinds = [each.cards for each in sizes], [each.is_gpu for each in sizes]
    return _Size(
        None if None in cards else sum(filter(None, cards), 0.0),
        any(kinds) or (None if None in kinds else False),
    )


def claims_without_pods(nodes: Iterable[Node]) -> list[Pod]:
    """Each as a pod that asks for nothing else, so that its namespace is charged for it."""
    return [
        Pod(
            id="",
            cluster_id=node.cluster_id,
            namespace=claim.namespace,
            name=claim.name,
            phase="",
            created_at=node.created_at,
            node_name=node.name,
            amounts=_NO_AMOUNTS,
            labels=claim.labels,
            claims=(PodClaim(claim.name),),
        )
        for node in nodes
        if node.devices
        for claim in node.devices.claims
        if (held := node.devices.cards_by_claim.get(claim.key)) and not held.pods
    ]
