"""Findings about a node's GPUs."""

from collections.abc import Iterable, Iterator

from resolvers.capacity.gpu.hami_annotations import CORDON
from resolvers.capacity.gpu.schemes import scheme_of
from resolvers.model.finding import Finding, FindingKind
from resolvers.model.gpu import GpuAllocation
from resolvers.model.node import Node

# With less than this beside them, cards cannot be put to work.
LEAST_BESIDE_CARDS = {"cpu": 1000, "memory": 2**30, "pods": 1}
_RESOURCE_WORDS = {"cpu": "CPU is", "memory": "memory is", "pods": "pod slots are"}
# Its kind, the cards affected, and its message.
_Problem = tuple[FindingKind, float | None, str]


def _cards(count: float) -> str:
    return "1 card" if count == 1 else f"{round(count, 2):g} cards"


def of_nodes(nodes: Iterable[Node]) -> Iterator[Finding]:
    for node in nodes:
        if node.gpu_layout:
            for kind, gpus, message in _gpu_problems(node):
                yield Finding.of(kind, node.cluster_id, node.id, message, gpus=gpus, node=node)


def _gpu_problems(node: Node) -> Iterator[_Problem]:
    if reason := node.gpu_problem:
        yield (
            FindingKind.GPUS_NOT_COUNTED,
            None,
            f"GPUs on {node.name} are not counted: {reason}."
            " Check its device plugin or driver, and do not rely on its GPU figures.",
        )
    if node.gpu and node.gpu.allocation is GpuAllocation.BOTH:
        yield (
            FindingKind.GPUS_OFFERED_TWICE,
            node.capacity.total.gpu,
            f"Both a device plugin and a DRA driver offer the cards of {node.name}, so the"
            " scheduler can give one card to two pods. Run only one of them there.",
        )
    if not node.usable:
        yield from _unusable(node)
    if node.ready and (failed := _failed_cards(node)):
        message = f"{node.name} has {_cards(failed)} that it does not offer. {_hint(node, failed)}"
        yield FindingKind.GPUS_UNHEALTHY, failed, message
    if node.ready and node.warnings:
        yield from _warnings(node)
    yield from _stranded(node)


def _hint(node: Node, failed: float) -> str:
    cards = node.gpu_layout.cards if node.gpu_layout else ()
    cordoned = sum(card.cordoned for card in cards)
    hints = []
    if cordoned:
        hints.append(f"Its {CORDON} annotation lists {_cards(cordoned)}.")
    if cordoned < failed:
        hints.append(
            "Look for Xid errors in its kernel log and check its device plugin; reset or replace"
            " what has failed."
        )
    return " ".join(hints)


def _warnings(node: Node) -> Iterator[_Problem]:
    cards = node.capacity.total.gpu
    if faults := [each.signal for each in node.warnings if not each.leaving]:
        yield (
            FindingKind.GPU_FAULT_REPORTED,
            cards,
            f"{node.name} is ready, but reports {' and '.join(faults)}. Pods that land there may"
            " fail; cordon it until it is repaired.",
        )
    if taints := [each.signal for each in node.warnings if each.leaving]:
        yield (
            FindingKind.GPUS_ON_LEAVING_NODE,
            cards,
            f"{node.name} is about to be removed: it is tainted {' and '.join(taints)}. Do not"
            " count on its cards. If it stays, see which pods keep it from draining.",
        )


def _unusable(node: Node) -> Iterator[_Problem]:
    capacity = node.capacity
    if node.ready:
        cause, hint = "cordoned", "Uncordon it when its maintenance is over, or remove it."
        busy = capacity.requested and capacity.requested.gpu
        idle = round((capacity.allocatable.gpu or 0) - (busy or 0), 6)
    else:
        cause, hint = "not ready", "Check its kubelet and network, or replace it."
        idle = capacity.total.gpu or (node.gpu_layout and node.gpu_layout.labelled_count) or 0
    if idle > 0:
        message = f"{node.name} is {cause}, which puts {_cards(idle)} out of use. {hint}"
        yield FindingKind.GPUS_ON_UNUSABLE_NODE, idle, message


def _failed_cards(node: Node) -> float:
    layout = node.gpu_layout
    if layout is None or layout.card_count is None:
        return 0.0
    scheme = scheme_of(layout)
    failed = scheme.cards_advertised(layout, node.total) - scheme.cards_offered(
        layout, node.allocatable
    )
    vanished = max(0, (layout.labelled_count or 0) - layout.card_count)
    return round(max(0, failed) + vanished, 6)


def _stranded(node: Node) -> Iterator[_Problem]:
    free = node.capacity.free
    if free is None or not free.gpu:
        return
    for name, least in LEAST_BESIDE_CARDS.items():
        if free.amounts.get(name, 0) < least:
            yield (
                FindingKind.GPUS_STRANDED,
                free.gpu,
                f"{node.name} has {_cards(free.gpu)} free, but its {_RESOURCE_WORDS[name]} used"
                " up. Move pods that need no GPU elsewhere, or lower their requests.",
            )
            return
