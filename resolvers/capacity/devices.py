"""Lays a node's DRA devices and claims over what the Node object says of its GPUs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from resolvers.capacity.gpu.dra import Dra
from resolvers.capacity.gpu.dra_cards import (
    DRIVERS,
    DraCard,
    current_slices,
    find_cards,
    is_accelerator_driver,
)
from resolvers.capacity.gpu.dra_use import DeviceUse, part_of, totals_of
from resolvers.capacity.gpu.schemes import with_nominal_memory
from resolvers.model.devices import ClaimedCards, NodeDevices, ResourceClaim, ResourceSlice
from resolvers.model.gpu import GpuAllocation, GpuLayout, GpuSharing, is_gpu_resource
from resolvers.model.gpu_models import gpu_model
from resolvers.model.node import Node
from resolvers.model.pod import Pod

T = TypeVar("T")

# Finds any claim of the cluster by namespace/name.
FindClaim = Callable[[str], ResourceClaim | None]

_UNREAD = "its pods claim devices through dynamic resource allocation, and {} cannot be read"


def with_devices(
    node: Node,
    pods: Sequence[Pod],
    slices: Sequence[ResourceSlice] | None,
    claims: Sequence[ResourceClaim] | None,
    find_claim: FindClaim,
) -> Node:
    """`slices` and `claims` are the node's own, or None where they cannot be read."""
    claimants = [pod for pod in pods if pod.claims]
    if slices is None:
        return _incomplete(node, _UNREAD.format("ResourceSlices")) if claimants else node
    if not (slices or claims or claimants):
        return node
    devices = NodeDevices(current_slices(slices), tuple(claims or ()))
    node = replace(node, devices=devices)
    cards: list[DraCard] = []
    try:
        cards = find_cards(node.name, devices.slices)
        if claims is None and cards:
            raise ValueError("it publishes them through DRA, and ResourceClaims cannot be read")
        if claims is None:
            return node
        sharers = _sharers(claimants, devices, find_claim)
        node = _with_cards(node, devices, cards, sharers)
    except ValueError as error:
        return _uncounted(node, cards, str(error)) if cards else _incomplete(node, str(error))
    return node


def without_claims(node: Node) -> Node:
    """As a new node of the same shape would be."""
    if node.devices is None or node.gpu_layout is None or node.gpu_layout.dra is None:
        return node
    devices = NodeDevices(node.devices.slices, ())
    use = DeviceUse(devices.slices, ())
    totals, _ = totals_of(find_cards(node.name, devices.slices), use)
    return replace(node, devices=devices, gpu_layout=replace(node.gpu_layout, dra=totals))


def _sharers(pods: Sequence[Pod], devices: NodeDevices, find_claim: FindClaim) -> Counter[str]:
    """By claim, the pods that use it. Raises ValueError for one that may hold unseen cards."""
    own = {claim.key: claim for claim in devices.claims}
    sharers: Counter[str] = Counter()
    for pod in pods:
        for name in {each.claim_name for each in pod.claims}:
            key = f"{pod.namespace}/{name}"
            if name is None or (claim := own.get(key) or find_claim(key)) is None:
                raise ValueError(_UNREAD.format(f"a ResourceClaim of {pod.namespace}/{pod.name}"))
            own[key] = claim
            sharers[key] += 1
    _check_claims(list(own.values()), devices.slices)
    return sharers


def _check_claims(claims: Sequence[ResourceClaim], slices: Sequence[ResourceSlice]) -> None:
    listed = {(s.driver, s.pool, device.name) for s in slices for device in s.devices}
    for claim in claims:
        if claim.problem:
            raise ValueError(f"the ResourceClaim {claim.key} cannot be read ({claim.problem})")
        for each in claim.devices or ():
            if each.id not in listed and is_accelerator_driver(each.id[0]):
                raise ValueError(
                    f"the ResourceClaim {claim.key} holds {'/'.join(each.id)},"
                    " which the node's ResourceSlices do not list"
                )


def _with_cards(
    node: Node, devices: NodeDevices, cards: Sequence[DraCard], sharers: Counter[str]
) -> Node:
    if not cards:
        return node
    totals, shown = totals_of(cards, DeviceUse(devices.slices, devices.claims))
    plugin = node.gpu_layout
    if plugin and plugin.allocation:
        layout = replace(_offered_twice(node, plugin, cards), dra=totals)
    else:
        layout = replace(_described(node, cards), dra=totals, cards=shown, card_count=len(cards))
    forms = {form.id: form for card in cards for form in card.forms}
    by_claim = {}
    for claim in devices.claims:
        held = [(forms[each.id], each) for each in claim.devices or () if each.id in forms]
        if size := sum(form.fraction * part_of(form.device, [each]) for form, each in held):
            by_claim[claim.key] = ClaimedCards(size, sharers[claim.key])
    return replace(node, gpu_layout=layout, devices=replace(devices, cards_by_claim=by_claim))


def _described(node: Node, cards: Sequence[DraCard]) -> GpuLayout:
    labelled = node.gpu_layout or GpuLayout()
    products = {card.product for card in cards}
    product = _only(products) or (labelled.product if products == {None} else None)
    is_mig = any(f.device.attributes.get("type") == "mig" for card in cards for f in card.forms)
    layout = GpuLayout(
        scheme=Dra.name,
        sharing=GpuSharing.MIG if is_mig else GpuSharing.NONE,
        model=_only({gpu_model(each) for each in filter(None, {product, *products})}),
        product=product,
        memory_per_card=_only({card.memory for card in cards} - {None}),
        whole_resource=cards[0].driver,
        # Under MIG the label may count slices.
        labelled_count=None if is_mig else labelled.labelled_count,
        allocation=GpuAllocation.DRA,
    )
    return with_nominal_memory(layout)


def _offered_twice(node: Node, plugin: GpuLayout, cards: Sequence[DraCard]) -> GpuLayout:
    vendors = tuple({DRIVERS[card.driver].vendor for card in cards})
    offered = [name for name, n in node.total.items() if n and is_gpu_resource(name)]
    if not any(name.startswith(vendors) for name in offered):
        raise ValueError("a device plugin and a DRA driver hand out cards of different vendors")
    if plugin.card_count != len(cards):
        counted = "some" if plugin.card_count is None else f"{plugin.card_count:g}"
        raise ValueError(
            f"a device plugin offers {counted} and a DRA driver {len(cards)},"
            " which may or may not be the same cards"
        )
    described = _described(node, cards)
    return replace(
        plugin,
        model=plugin.model or described.model,
        product=plugin.product or described.product,
        memory_per_card=plugin.memory_per_card or described.memory_per_card,
        allocation=GpuAllocation.BOTH,
    )


def _uncounted(node: Node, cards: Sequence[DraCard], problem: str) -> Node:
    has_plugin = node.gpu_layout is not None and node.gpu_layout.allocation is not None
    allocation = GpuAllocation.BOTH if has_plugin else GpuAllocation.DRA
    layout = replace(_described(node, cards), scheme="", whole_resource=None, problem=problem)
    return replace(node, gpu_layout=replace(layout, allocation=allocation))


def _incomplete(node: Node, problem: str) -> Node:
    """A device plugin's cards are still counted, as a lower bound."""
    layout = node.gpu_layout or GpuLayout()
    if layout.card_count:
        return replace(node, gpu_problem=problem)
    return replace(node, gpu_layout=replace(layout, card_count=None, problem=problem))


def _only(values: set[T]) -> T | None:
    return next(iter(values)) if len(values) == 1 else None
