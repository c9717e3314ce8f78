"""Koordinator, which advertises each card as 100 units, often beside the vendor's own resource.

All those names describe the same cards, and a request may use any of them.
"""

from collections.abc import Sequence
from math import ceil

from msgspec.structs import replace

from resolvers.capacity.gpu.device_plugin import DevicePlugin, unshared_layout
from resolvers.capacity.gpu.evidence import not_counted
from resolvers.capacity.gpu.koordinator_shares import asked_shares
from resolvers.capacity.gpu.scheme import IDLE_CARDS, ONE_BY_CARD, NodeFacts, whole_number
from resolvers.capacity.gpu.units import load_of
from resolvers.model.gpu import (
    KOORDINATOR_GPU,
    KOORDINATOR_MEMORY,
    KOORDINATOR_PERCENTS,
    KOORDINATOR_RATIO,
    KOORDINATOR_SHARED,
    GpuLayout,
    GpuRequest,
)
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.resources import Amounts


class Koordinator(DevicePlugin):
    name = "Koordinator"
    overrides = ("device plugin",)
    resources = (*KOORDINATOR_PERCENTS, KOORDINATOR_MEMORY, KOORDINATOR_SHARED)

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        capacity = node.capacity
        percent = next((name for name in KOORDINATOR_PERCENTS if capacity.get(name)), None)
        if percent is None:
            return None
        # It lists only healthy cards, so the vendor's count is the better one.
        cards = capacity[percent] / 100
        pooled = int(capacity.get(KOORDINATOR_MEMORY, 0) // cards)
        base = replace(base, memory_per_card=base.memory_per_card or pooled or None)
        layout = super().recognise(node, base) or unshared_layout(base, node, {percent: 0.01})
        if layout.card_count and cards > layout.card_count * 2 - 1e-9:
            problem = (
                f"Koordinator has {cards:g} cards, and its device plugin {layout.card_count:g}"
            )
            return not_counted(base, problem)
        return layout

    def still_held(self, layout: GpuLayout, reserved: Amounts, pods: Sequence[Pod]) -> Amounts:
        held = super().still_held(layout, reserved, pods)
        if not (pods and (size := self.charge(layout, reserved))):
            return held
        left = max(0.0, size - self._loads(layout, ceil(size), pods).used)
        own = (name for name in reserved if self.counts(layout, name))
        held |= {name: whole_number(reserved[name] * left / size) for name in own}
        # The vendor's resource cannot hold a part of a card.
        if (self.charge(layout, held) or 0.0) < left - 0.005:
            held[KOORDINATOR_RATIO] = round(100 * left)
        return held

    def drawable(self, node: Node, uid: str, held: Amounts, request: GpuRequest) -> Amounts:
        if not ((layout := node.gpu_layout) and (size := self.charge(layout, held))):
            return held
        pods = [pod for pod in node.pods or () if pod.reservation_uid == uid]
        used = self._loads(layout, len(pods) + ceil(size), pods).used
        loads = self._loads(layout, ceil(round(size + used, 6)), pods)
        units = dict.fromkeys(self.resources, 100.0) | {n: 1 / w for n, w in layout.weights.items()}
        units[KOORDINATOR_MEMORY] = layout.memory_per_card or 0
        room = {n: whole_number(size * each) for n, each in units.items() if n in node.allocatable}
        room[IDLE_CARDS] = min(loads.idle, whole_number(size))
        parts = asked_shares(request.named)
        if parts and (share := load_of(parts[0], layout.memory_per_card)) and share.used:
            by_size = whole_number(size / share.used / len(parts))
            room[ONE_BY_CARD] = min(loads.replicas(parts), by_size)
        return held | room

    def need(self, layout: GpuLayout, request: GpuRequest) -> Amounts:
        need = super().need(layout, request)
        if not ((parts := asked_shares(request.named)) and (whole := layout.whole_resource)):
            return need
        if not parts[0].memory_percent == 100 >= parts[0].core_percent:
            return need | {ONE_BY_CARD: 1}
        return need | {whole: round(len(parts) / layout.weights[whole]), IDLE_CARDS: len(parts)}

    def shortage(self, node: Node, request: GpuRequest) -> tuple[str, float]:
        """No card has room for a share, so all of that share is missing."""
        if not (parts := asked_shares(request.named)):
            return super().shortage(node, request)
        names = (KOORDINATOR_GPU, KOORDINATOR_RATIO, KOORDINATOR_MEMORY, *KOORDINATOR_PERCENTS)
        name = next(name for name in names if request.named.get(name))
        return name, request.named[name] / len(parts)
