"""The mutations of Bacalhau nodes."""

from typing import Annotated, Any

import strawberry

from resolvers.core.caller import Role
from resolvers.mutations import Outcome, Write
from resolvers.mutations.bacalhau import membership
from resolvers.queries.bacalhau import find
from schema.core.mutations import DeletePayload, Payload, mutation, written
from schema.types.bacalhau import BacalhauNode

_Node = Annotated[
    strawberry.ID, strawberry.argument(description="The compute node's whole id, not a prefix.")
]


@strawberry.type(description="The outcome of a write to a Bacalhau node.")
class BacalhauNodePayload(Payload):
    @strawberry.field(description="The node as it is now. Null on failure.")
    @staticmethod
    async def bacalhau_node(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> BacalhauNode | None:
        return await written(outcome, info, find)  # type: ignore[no-any-return]


def _node_write(description: str, payload: type[Payload] = BacalhauNodePayload) -> Any:
    return mutation(payload, Role.ADMIN, kind="bacalhau", target="id", description=description)


@strawberry.type
class Mutations:
    @_node_write("Lets a compute node take jobs.")
    @staticmethod
    async def bacalhau_node_approve(write: Write, id: _Node) -> Outcome:
        return await membership.change(write, "approve")

    @_node_write("Disconnects a compute node, and bars it until it is approved.")
    @staticmethod
    async def bacalhau_node_reject(write: Write, id: _Node) -> Outcome:
        return await membership.change(write, "reject")

    @_node_write("Forgets a compute node. One that still runs joins again.", DeletePayload)
    @staticmethod
    async def bacalhau_node_delete(write: Write, id: _Node) -> Outcome:
        return await membership.change(write, "delete")
