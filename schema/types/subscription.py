"""Live updates."""

from typing import Any

import strawberry

from resolvers.queries import reports
from resolvers.subscriptions import topics
from schema.core.cost import CostWeight
from schema.core.fields import field
from schema.core.subscriptions import watch
from schema.types.node import ClusterNode
from schema.types.node_filter import NODE_FILTER
from schema.types.pool import POOL_FILTER, ResourcePool
from schema.types.reports import CAPACITY_ARGUMENTS, CAPACITY_WEIGHT, CapacityReport
from schema.types.reservation import RESERVATION_FILTER, Reservation
from schema.types.source import Source


def _reset() -> Any:
    return field(
        "`changed` holds everything that matches: drop what you have. True in the first event, and"
        " for a client that has fallen behind."
    )


def _changed(weight: CostWeight) -> Any:
    return field(
        "Those that are new to the list or of which a selected field has changed, by id.", weight
    )


def _removed_ids() -> Any:
    return field("Those that were deleted or no longer match. An outage never adds to it.")


def _degraded_sources() -> Any:
    return field(
        "All sources behind the list and its selected fields that are not FRESH now. While one has"
        " no data, its records are neither sent nor removed."
    )


@strawberry.type(description="How the matching nodes differ from the last event.")
class NodeChanges:
    reset: bool = _reset()
    changed: list[ClusterNode] = _changed(CostWeight(list_length=500))
    removed_ids: list[strawberry.ID] = _removed_ids()
    degraded_sources: list[Source] = _degraded_sources()


@strawberry.type(description="How the matching pools differ from the last event.")
class PoolChanges:
    reset: bool = _reset()
    changed: list[ResourcePool] = _changed(CostWeight(list_length=100))
    removed_ids: list[strawberry.ID] = _removed_ids()
    degraded_sources: list[Source] = _degraded_sources()


@strawberry.type(description="How the matching reservations differ from the last event.")
class ReservationChanges:
    reset: bool = _reset()
    changed: list[Reservation] = _changed(CostWeight(list_length=500))
    removed_ids: list[strawberry.ID] = _removed_ids()
    degraded_sources: list[Source] = _degraded_sources()


@strawberry.type(
    description="Follows the fleet. The first event holds everything; another comes when something"
    " selected has changed, and holds all changes since the last."
)
class Subscription:
    node_changes: NodeChanges = watch(
        topics.nodes, "The Kubernetes nodes of all clusters, as they change.", filter=NODE_FILTER
    )
    pool_changes: PoolChanges = watch(
        topics.pools, "The resource pools of all clusters, as they change.", filter=POOL_FILTER
    )
    reservation_changes: ReservationChanges = watch(
        topics.reservations,
        "The reservations of all clusters, as they change.",
        filter=RESERVATION_FILTER,
    )
    capacity: CapacityReport = watch(
        reports.capacity,
        "What exists and what is free. Each event holds the whole report.",
        CAPACITY_WEIGHT,
        **CAPACITY_ARGUMENTS,
    )
