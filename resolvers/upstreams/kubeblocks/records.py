"""What KubeBlocks Cloud knows of a cluster, and the summary that reservations give without it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from resolvers.model.reservation import AllocatePolicy, Reservation, ReservationPhase, ResourceClass
from resolvers.model.resources import CpuMemory, Resources, add_amounts


class Environment(Struct, frozen=True):
    cluster_id: str
    name: str
    state: str
    koordinator_enabled: bool


class KubeBlocksReservation(Struct, frozen=True, kw_only=True):
    cluster_id: str
    name: str | None
    resource_class: ResourceClass | None
    phase: ReservationPhase
    requests: CpuMemory
    allocatable: CpuMemory | None
    allocated: CpuMemory | None
    available: CpuMemory | None
    ttl: int | None
    allocate_once: bool | None
    pre_allocation: bool | None
    allocate_policy: AllocatePolicy | None


class KubeBlocksNode(Struct, frozen=True, kw_only=True):
    cluster_id: str
    name: str
    ip: str | None
    status: str
    managed: bool | None
    reservations: tuple[KubeBlocksReservation, ...]


class KubeBlocksNodeList(Struct, frozen=True, dict=True):
    nodes: tuple[KubeBlocksNode, ...]
    malformed: tuple[str, ...]

    @cached_property
    def resource_classes(self) -> dict[str, ResourceClass]:
        """By reservation name."""
        return {
            each.name: each.resource_class
            for node in self.nodes
            for each in node.reservations
            if each.name and each.resource_class
        }


class Database(Struct, frozen=True, kw_only=True):
    cluster_id: str
    name: str
    organization: str | None
    engine: str
    status: str | None


class DatabaseList(Struct, frozen=True):
    databases: tuple[Database, ...]
    malformed: tuple[str, ...]


class DatabaseScheduling(Struct, frozen=True):
    scheduler_name: str | None = None
    scheduling_policy: str | None = None
    reservation_resource_class: ResourceClass | None = None


class SchedulerOption(Struct, frozen=True):
    name: str
    display_name: str | None
    default: bool


class SummaryItem(Struct, frozen=True, kw_only=True):
    resource_class: ResourceClass | None
    node_count: int
    total: CpuMemory
    allocated: CpuMemory
    available: CpuMemory


class ReservationSummary(Struct, frozen=True, kw_only=True):
    enabled: bool
    scheduler_name: str | None = None
    default_scheduler_name: str | None = None
    scheduler_options: tuple[SchedulerOption, ...] = ()
    items: tuple[SummaryItem, ...] = ()


def summarize(
    reservations: Iterable[Reservation], scheduler_name: str, class_label: str
) -> ReservationSummary:
    """Counts only those that hold capacity: an ended one keeps its last figures."""
    by_class = defaultdict(list)
    for each in reservations:
        if each.holds_capacity:
            by_class[ResourceClass.named(each.labels.get(class_label))].append(each)
    classes = [name for name in (*ResourceClass, None) if name in by_class]
    return ReservationSummary(
        enabled=True,
        scheduler_name=scheduler_name,
        scheduler_options=(SchedulerOption(scheduler_name, None, default=False),),
        items=tuple(_summary_item(name, by_class[name]) for name in classes),
    )


def _summary_item(resource_class: ResourceClass | None, held: Sequence[Reservation]) -> SummaryItem:
    return SummaryItem(
        resource_class=resource_class,
        node_count=len({each.node_name for each in held if each.node_name}),
        total=_add(each.allocatable for each in held),
        allocated=_add(each.allocated for each in held),
        available=_add(each.available for each in held),
    )


def _add(parts: Iterable[Resources | None]) -> CpuMemory:
    total = Resources.of(add_amounts(part.amounts for part in parts if part), None)
    return CpuMemory(total.cpu, total.memory)
