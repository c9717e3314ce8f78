"""The admin API's JSON. Its bodies can hold kubeconfigs and passwords, which are never decoded."""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from resolvers.core.duration import parse_duration
from resolvers.model.quantity import parse_quantity, to_amount
from resolvers.model.reservation import AllocatePolicy, ReservationPhase, ResourceClass
from resolvers.model.resources import CpuMemory
from resolvers.upstreams.kubeblocks import records

_Name = Annotated[str, Meta(min_length=1)]
_UNKNOWN = "Unknown"
_ENDED = (ReservationPhase.SUCCEEDED, ReservationPhase.EXPIRED, ReservationPhase.FAILED)


class _Wire(Struct, rename="camel"):
    pass


class PageResult(_Wire):
    next: str | None = None
    total_size: int | None = None


class Page(_Wire):
    items: list[Raw] | None
    page_result: PageResult | None = None


class Environment(_Wire):
    name: _Name
    state: str | None = None
    koordinator_enabled: bool | None = None
    organizations: list[str] | None = None

    def record(self, cluster_id: str) -> records.Environment:
        enabled = bool(self.koordinator_enabled)
        return records.Environment(cluster_id, self.name, self.state or _UNKNOWN, enabled)


class _Amounts(_Wire):
    cpu: str | int | float | None = None
    memory: str | int | float | None = None

    def record(self) -> CpuMemory:
        millicores = _amount("cpu", self.cpu)
        cores = None if millicores is None else millicores / 1000
        return CpuMemory(cores, _amount("memory", self.memory))


class _Status(_Wire):
    phase: str | None = None
    allocatable: _Amounts | None = None
    allocated: _Amounts | None = None
    available: _Amounts | None = None


class _Reservation(_Wire):
    reservation_name: str | None = None
    resource_class: str | None = None
    resources: _Amounts | None = None
    ttl: str | None = None
    allocate_once: bool | None = None
    pre_allocation: bool | None = None
    allocate_policy: str | None = None
    status: _Status | None = None

    def record(self, cluster_id: str) -> records.KubeBlocksReservation:
        status = self.status or _Status()
        phase_name = (status.phase or "Pending").upper()
        phase = ReservationPhase.__members__.get(phase_name, ReservationPhase.UNKNOWN)
        # Koordinator leaves an ended reservation's last figures in place.
        available = _Amounts(0, 0) if phase in _ENDED else status.available
        return records.KubeBlocksReservation(
            cluster_id=cluster_id,
            name=self.reservation_name or None,
            resource_class=ResourceClass.named(self.resource_class),
            phase=phase,
            requests=_cpu_memory(self.resources),
            allocatable=status.allocatable.record() if status.allocatable else None,
            allocated=status.allocated.record() if status.allocated else None,
            available=available.record() if available else None,
            ttl=_duration(self.ttl),
            allocate_once=self.allocate_once,
            pre_allocation=self.pre_allocation,
            allocate_policy=AllocatePolicy.__members__.get((self.allocate_policy or "").upper()),
        )


class Node(_Wire):
    host_name: _Name
    ip: str | None = None
    status: str | None = None
    managed: bool | None = None
    koordinator_reservations: list[_Reservation] | None = None

    def record(self, cluster_id: str) -> records.KubeBlocksNode:
        reservations = (each.record(cluster_id) for each in self.koordinator_reservations or ())
        return records.KubeBlocksNode(
            cluster_id=cluster_id,
            name=self.host_name,
            ip=self.ip or None,
            status=self.status or _UNKNOWN,
            managed=self.managed,
            reservations=tuple(sorted(reservations, key=lambda each: each.name or "")),
        )


class _SchedulerOption(_Wire):
    name: str | None = None
    display_name: str | None = None
    default: bool | None = None


class _SummaryItem(_Wire):
    resource_class: str | None = None
    node_count: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    total: _Amounts | None = None
    allocated: _Amounts | None = None
    available: _Amounts | None = None

    def record(self) -> records.SummaryItem:
        return records.SummaryItem(
            resource_class=ResourceClass.named(self.resource_class),
            node_count=self.node_count or 0,
            total=_cpu_memory(self.total),
            allocated=_cpu_memory(self.allocated),
            available=_cpu_memory(self.available),
        )


class Summary(_Wire):
    enabled: bool
    scheduler_name: str | None = None
    default_scheduler_name: str | None = None
    scheduler_options: list[_SchedulerOption] | None = None
    items: list[_SummaryItem] | None = None

    def record(self) -> records.ReservationSummary:
        return records.ReservationSummary(
            enabled=self.enabled,
            scheduler_name=self.scheduler_name or None,
            default_scheduler_name=self.default_scheduler_name or None,
            scheduler_options=tuple(
                records.SchedulerOption(each.name, each.display_name or None, bool(each.default))
                for each in self.scheduler_options or ()
                if each.name
            ),
            items=tuple(each.record() for each in self.items or ()),
        )


class DatabaseItem(_Wire):
    name: _Name
    engine: str
    environment_name: str
    id: str | None = None
    org_name: str | None = None
    status: str | None = None

    def record(self, cluster_id: str, organization: str | None) -> records.Database:
        return records.Database(
            cluster_id=cluster_id,
            name=self.name,
            organization=organization,
            engine=self.engine,
            status=self.status or None,
        )


class Database(_Wire):
    name: str
    scheduler_name: str | None = None
    scheduling_policy: str | None = None
    reservation_resource_class: str | None = None

    def record(self) -> records.DatabaseScheduling:
        return records.DatabaseScheduling(
            self.scheduler_name or None,
            self.scheduling_policy or None,
            ResourceClass.named(self.reservation_resource_class),
        )


def _cpu_memory(amounts: _Amounts | None) -> CpuMemory:
    return amounts.record() if amounts else CpuMemory()


def _amount(resource: str, quantity: str | float | None) -> int | None:
    try:
        amount = None if quantity is None else to_amount(resource, parse_quantity(quantity))
    except ValueError:
        return None
    return amount if amount is not None and amount >= 0 else None


def _duration(text: str | None) -> int | None:
    try:
        return parse_duration(text or "")
    except ValueError:
        return None
