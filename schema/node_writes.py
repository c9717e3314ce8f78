"""The node mutations."""

from typing import Annotated, Any

import strawberry

from resolvers.caller import Role
from resolvers.reads.nodes import find
from resolvers.writes import Outcome, Write, nodes
from schema.node import ClusterNode
from schema.writes import Payload, mutation, written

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
        return await nodes.set_schedulable(write, False)

    @_node_write("Lets new pods onto a node again.")
    @staticmethod
    async def node_uncordon(write: Write, id: _Node) -> Outcome:
        return await nodes.set_schedulable(write, True)
