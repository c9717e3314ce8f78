"""Which of a node's cards a replica asks for."""

from msgspec.structs import replace

from resolvers.capacity.gpu.schemes import names_cards
from resolvers.model.gpu import CardFilter, GpuRequest
from resolvers.model.node import Node
from resolvers.placement.request import Demand


def gpu_request(demand: Demand) -> GpuRequest:
    """With what it asks for under other names, for the schemes that know those."""
    gpu = demand.gpu
    amounts = demand.amounts | ({gpu.resource: gpu.count} if gpu.resource else {})
    return replace(gpu, named={name: n for name, n in amounts.items() if names_cards(name)})


def with_only(wanted: CardFilter, node: Node) -> Node:
    """The node, as if it had no other cards."""
    if not (node.gpu and (cards := wanted.among(node.gpu.cards or ()))):
        return node
    idle = min(node.idle_cards, sum(card.is_whole_and_idle for card in cards))
    return replace(node, gpu=replace(node.gpu, cards=cards), idle_cards=idle)
