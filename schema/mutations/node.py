"""The node mutations."""

from typing import Annotated, Any

import strawberry

from resolvers.core.caller import Role
from resolvers.mutations import Outcome, Write
from resolvers.mutations.nodes import cordon
from resolvers.queries.nodes import find
from schema.core.mutations import Payload, mutation, written
from schema.types.node import ClusterNode

_Node = Annotated[strawberry.ID, strawberry.argument(description="The node.")]


@strawberry.type(description="The outcome of a write to a node.")
class NodePayload(Payload):
    @strawberry.field(description="The node as it is now. Null on failure.")
    @staticmethod
    async def node(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> ClusterNode | None:
        return await written(outcome, info, find)  # type: ignore[no-any-return]


def _node_write(description: str) -> Any:
    return mutation(NodePayload, Role.ADMIN, kind="node", target="id", description=description)


@strawberry.type
class Mutations:
    @_node_write("Keeps new pods off a node. Those that run on it stay.")
    @staticmethod
    async def node_cordon(write: Write, id: _Node) -> Outcome:
        return await cordon.set_schedulable(write, False)

    @_node_write("Lets new pods onto a node again.")
    @staticmethod
    async def node_uncordon(write: Write, id: _Node) -> Outcome:
        return await cordon.set_schedulable(write, True)
