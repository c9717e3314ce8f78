"""The pool mutations."""

from typing import Annotated, Any

import strawberry

from resolvers.core.caller import Role
from resolvers.mutations import Outcome, Write
from resolvers.mutations.pools import operations
from resolvers.queries.pools import find
from schema.core.mutations import DeletePayload, Payload, mutation, written
from schema.types.pool import ResourcePool

_Pool = Annotated[strawberry.ID, strawberry.argument(description="The pool.")]
_Name = Annotated[
    str, strawberry.argument(description="Up to 128 characters, and no other pool's name.")
]
_Nodes = Annotated[list[strawberry.ID], strawberry.argument(description="Ids of nodes.")]


@strawberry.type(description="The outcome of a write to a pool.")
class PoolPayload(Payload):
    @strawberry.field(description="The pool as it is now. Null on failure, or if it is not made.")
    @staticmethod
    async def pool(
        outcome: strawberry.Parent[Outcome], info: strawberry.Info
    ) -> ResourcePool | None:
        return await written(outcome, info, find)  # type: ignore[no-any-return]


def _pool_write(description: str, target: str = "id", payload: type[Payload] = PoolPayload) -> Any:
    return mutation(payload, Role.OPERATOR, kind="pool", target=target, description=description)


@strawberry.type
class Mutations:
    @_pool_write("Makes a pool of nodes from `Cluster.availableNodes`.", target="cluster")
    @staticmethod
    async def pool_create(
        write: Write,
        cluster: Annotated[strawberry.ID, strawberry.argument(description="Where to make it.")],
        name: _Name,
        nodes: _Nodes,
    ) -> Outcome:
        return await operations.create(write, name, nodes)

    @_pool_write("Renames a pool, and keeps its members.")
    @staticmethod
    async def pool_rename(write: Write, id: _Pool, name: _Name) -> Outcome:
        return await operations.rename(write, name)

    @_pool_write("Adds nodes from `Cluster.availableNodes`. Those already in it stay.")
    @staticmethod
    async def pool_add_nodes(write: Write, id: _Pool, nodes: _Nodes) -> Outcome:
        return await operations.add_nodes(write, nodes)

    @_pool_write("Removes members.")
    @staticmethod
    async def pool_remove_nodes(write: Write, id: _Pool, nodes: _Nodes) -> Outcome:
        return await operations.remove_nodes(write, nodes)

    @_pool_write(
        "Adds first, then removes, so that a failure never leaves a node in neither. Returns the"
        " pool that they went to.",
        target="from_",
    )
    @staticmethod
    async def pool_move_nodes(
        write: Write,
        from_: Annotated[
            strawberry.ID, strawberry.argument(name="from", description="The pool that they leave.")
        ],
        to: Annotated[strawberry.ID, strawberry.argument(description="The pool that they join.")],
        nodes: _Nodes,
    ) -> Outcome:
        return await operations.move_nodes(write, to, nodes)

    @_pool_write(
        "Replaces all members. The only pool write that may drop members which the backend no"
        " longer lists."
    )
    @staticmethod
    async def pool_set_nodes(write: Write, id: _Pool, nodes: _Nodes) -> Outcome:
        return await operations.set_nodes(write, nodes)

    @_pool_write("Deletes a pool, unless the settings protect it.", payload=DeletePayload)
    @staticmethod
    async def pool_delete(write: Write, id: _Pool) -> Outcome:
        return await operations.delete(write)
