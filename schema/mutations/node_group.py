"""The node group mutations."""

from typing import Annotated, Any

import strawberry

from resolvers.core.caller import Role
from resolvers.mutations import Outcome, Write
from resolvers.mutations.node_groups import operations
from resolvers.queries.node_groups import find
from schema.core.mutations import Payload, mutation, written
from schema.types.node_group import NodeGroup

_Group = Annotated[strawberry.ID, strawberry.argument(description="The node group.")]


@strawberry.type(description="The outcome of a write to a node group.")
class NodeGroupPayload(Payload):
    @strawberry.field(description="The group as it is now. Null on failure.")
    @staticmethod
    async def node_group(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> NodeGroup | None:
        return await written(outcome, info, find)  # type: ignore[no-any-return]


def _group_write(description: str) -> Any:
    return mutation(
        NodeGroupPayload, Role.ADMIN, kind="group", target="id", description=description
    )


@strawberry.type
class Mutations:
    @_group_write(
        "Raises the target, or lowers it by capacity not yet created. A running autoscaler may"
        " undo it."
    )
    @staticmethod
    async def node_group_set_target_size(
        write: Write,
        id: _Group,
        size: Annotated[int, strawberry.argument(description="From `minSize` to `maxSize`.")],
    ) -> Outcome:
        return await operations.set_target_size(write, size)

    @_group_write(
        "Deletes the nodes' machines, and lowers the target by as many. Does not drain: refuses"
        " nodes that run more than DaemonSet and static pods, unless forced."
    )
    @staticmethod
    async def node_group_delete_nodes(
        write: Write,
        id: _Group,
        nodes: Annotated[list[strawberry.ID], strawberry.argument(description="Ids of nodes.")],
        force: Annotated[
            bool, strawberry.argument(description="Whatever runs on them, known or not.")
        ] = False,
    ) -> Outcome:
        return await operations.delete_nodes(write, nodes, force=force)
