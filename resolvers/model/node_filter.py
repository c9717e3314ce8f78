"""Which nodes a caller means."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from resolvers.model.gpu import CardFilter, GpuSharing
from resolvers.model.node import Node
from resolvers.model.quantity import to_amount
from resolvers.model.selector import Selector

NodeTest = Callable[[Node], object]


@dataclass(kw_only=True)
class NodeFilter:
    """Quantities are in billionths. What cannot be told of a node matches no condition on it."""

    ids: Sequence[str] | None = None
    exclude_ids: Sequence[str] | None = None
    zones: Sequence[str] | None = None
    clusters: Sequence[str] | None = None
    pools: Sequence[str] | None = None
    node_groups: Sequence[str] | None = None
    search: str | None = None
    labels: Selector | None = None
    ready: bool | None = None
    schedulable: bool | None = None
    in_any_pool: bool | None = None
    gpu_models: Sequence[str] | None = None
    has_gpu: bool | None = None
    gpu_sharing: Sequence[GpuSharing] | None = None
    min_gpu_memory: int | None = None
    min_free_whole_gpus: int | None = None
    min_free_cpu: int | None = None
    min_free_memory: int | None = None


def own_tests(wanted: NodeFilter) -> list[NodeTest]:
    """The conditions that a node's own record decides: all but its cluster, pools and group."""
    return [*_identity_tests(wanted), *_gpu_tests(wanted), *_room_tests(wanted)]


def _identity_tests(wanted: NodeFilter) -> Iterator[NodeTest]:
    if wanted.ids is not None:
        ids = set(wanted.ids)
        yield lambda node: node.id in ids
    if excluded := set(wanted.exclude_ids or ()):
        yield lambda node: node.id not in excluded
    if wanted.zones is not None:
        zones = set(wanted.zones)
        yield lambda node: node.zone in zones
    if wanted.ready is not None:
        yield lambda node: node.ready is wanted.ready
    if wanted.schedulable is not None:
        yield lambda node: node.schedulable is wanted.schedulable
    if part := (wanted.search or "").strip().casefold():
        yield lambda node: part in node.name.casefold() or part in (node.ip or "").casefold()
    if selector := wanted.labels:
        yield lambda node: selector.matches(node.labels)


def _gpu_tests(wanted: NodeFilter) -> Iterator[NodeTest]:
    if wanted.has_gpu is not None:
        yield lambda node: (node.gpu is not None) is wanted.has_gpu
    if cards := card_filter(wanted):
        yield _has_cards(cards, wanted.min_free_whole_gpus or 0)
    if wanted.gpu_sharing is not None:
        sharing = set(wanted.gpu_sharing)
        yield lambda node: node.gpu and node.gpu.sharing in sharing


def card_filter(wanted: NodeFilter) -> CardFilter | None:
    models, memory = wanted.gpu_models, wanted.min_gpu_memory
    if models is None and memory is None:
        return None
    return CardFilter(
        None if models is None else frozenset(name.strip().casefold() for name in models) - {""},
        None if memory is None else to_amount("memory", memory),
    )


def _has_cards(cards: CardFilter, least_idle: int) -> NodeTest:
    matches = lru_cache(maxsize=None)(cards.matches)

    def test(node: Node) -> bool:
        if (layout := node.gpu_layout) is None:
            return False
        if not layout.cards_differ:
            return matches(layout.model, layout.product, layout.memory_per_card)
        own = (node.gpu and node.gpu.cards) or layout.cards
        # The name of the mixture, as `capacity` groups it, also selects the node.
        found = cards.among(own) or (
            own if matches(layout.model, None, layout.memory_per_card) else ()
        )
        return bool(found) and sum(card.is_whole_and_idle for card in found) >= least_idle

    return test


def _room_tests(wanted: NodeFilter) -> Iterator[NodeTest]:
    if (cards := wanted.min_free_whole_gpus) is not None:
        yield lambda node: (free := node.capacity.free_whole_gpus) is not None and free >= cards
    if wanted.min_free_cpu is not None:
        yield _has_free("cpu", to_amount("cpu", wanted.min_free_cpu))
    if wanted.min_free_memory is not None:
        yield _has_free("memory", to_amount("memory", wanted.min_free_memory))


def _has_free(resource: str, least: int) -> NodeTest:
    return lambda node: (free := node.capacity.free) and free.amounts.get(resource, 0) >= least
