"""The reservation mutations."""

from typing import Annotated, Any

import strawberry

from resolvers.core.caller import Role
from resolvers.mutations import Outcome, Write
from resolvers.mutations.reservations import operations, reserve
from resolvers.queries.reservations import find
from schema.core.cost import CostWeight
from schema.core.fields import field
from schema.core.mutations import DeletePayload, Payload, mutation, written
from schema.mutations.reservation_inputs import (
    CapacityReserveInput,
    ReservationCreateInput,
    ReservationUpdateInput,
)
from schema.types.placement import PlacementOption
from schema.types.reservation import Reservation

_Reservation = Annotated[strawberry.ID, strawberry.argument(description="The reservation.")]


@strawberry.type
class _WithWarnings(Payload):
    @strawberry.field(description="What was accepted, but is perhaps not what was meant.")
    @staticmethod
    def warnings(outcome: strawberry.Parent[Outcome]) -> list[str]:
        return operations.warnings_of(outcome)


@strawberry.type(description="The outcome of a write to a reservation.")
class ReservationPayload(_WithWarnings):
    @strawberry.field(
        description="As it is now. Null on failure, if it is gone, and for a dry run of a create."
    )
    @staticmethod
    async def reservation(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> Reservation | None:
        return await written(outcome, info, find)  # type: ignore[no-any-return]


@strawberry.type(description="The outcome of reserving room for several replicas.")
class CapacityReservePayload(_WithWarnings):
    @field(
        "One for each replica, as it is now. Empty in a dry run, and on failure, except"
        " for those that could not be removed after OUTCOME_UNKNOWN.",
        CostWeight(list_length=2),
    )
    @staticmethod
    async def reservations(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> list[Reservation]:
        return [each for each in await find(info.context, outcome.ids) if each]

    @strawberry.field(
        description=(
            "Where they were put, or why they do not fit, as decided at the time. Null if it did"
            " not come to placing, and in a replay once `likePod` has gone."
        )
    )
    @staticmethod
    def placement(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> PlacementOption | None:
        return reserve.decided_placement(info.context, outcome)  # type: ignore[return-value]


def _write(description: str, target: str, payload: type[Payload] = ReservationPayload) -> Any:
    role = Role.OPERATOR
    return mutation(payload, role, kind="reservation", target=target, description=description)


@strawberry.type
class Mutations:
    @_write(
        "Asks Koordinator to hold capacity. It is PENDING, and holds nothing, until Koordinator"
        " has found room.",
        "input.cluster",
    )
    @staticmethod
    async def reservation_create(
        write: Write,
        input: Annotated[ReservationCreateInput, strawberry.argument(description="What to hold.")],
    ) -> Outcome:
        return await operations.create(write, input)

    @_write("Changes the terms of a reservation that has not ended.", "id")
    @staticmethod
    async def reservation_update(
        write: Write,
        id: _Reservation,
        changes: Annotated[
            ReservationUpdateInput, strawberry.argument(description="At least one.")
        ],
    ) -> Outcome:
        return await operations.update(write, changes)

    @_write("Deletes a reservation. The pods that use it keep running.", "id", DeletePayload)
    @staticmethod
    async def reservation_delete(write: Write, id: _Reservation) -> Outcome:
        return await operations.delete(write)

    @_write(
        "Places the replicas and creates one pinned reservation for each: all of them, or none."
        " Calls on one cluster take turns, and placement counts pinned pending reservations as"
        " taken.",
        "input.cluster",
        CapacityReservePayload,
    )
    @staticmethod
    async def capacity_reserve(
        write: Write,
        input: Annotated[CapacityReserveInput, strawberry.argument(description="What to hold.")],
    ) -> Outcome:
        return await reserve.reserve(write, input)
