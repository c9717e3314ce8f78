"""Puts the schema together."""

from typing import Any

import strawberry
from graphql.execution import Executor
from strawberry.schema.config import StrawberryConfig

from schema import (
    bacalhau,
    bacalhau_writes,
    cluster,
    finding,
    managed_cluster,
    node,
    node_group,
    node_group_writes,
    node_writes,
    placement,
    pod,
    pool,
    pool_writes,
    reports,
    reservation,
    reservation_writes,
    source,
    subscription,
)
from schema.entities import entity_queries, type_resolver
from schema.naming import PrefixedNames
from schema.scalars import SCALARS

_READS = (
    cluster,
    node,
    pod,
    pool,
    reservation,
    managed_cluster,
    node_group,
    bacalhau,
    reports,
    placement,
    finding,
    source,
)
_WRITES = (pool_writes, reservation_writes, node_writes, node_group_writes, bacalhau_writes)


def build_schema(
    *, prefix: str = "", executor_class: type[Executor[Any]] | None = None
) -> strawberry.federation.Schema:
    """An ordinary Strawberry schema, whose context is a `resolvers.context.Context`."""
    queries = [module.Queries for module in _READS]
    mutations = [module.Mutations for module in _WRITES if module.Mutations]
    names = PrefixedNames(prefix, {*queries, *mutations, subscription.Subscription})
    schema = strawberry.federation.Schema(
        query=_merged("Query", "Reads the fleet.", [*queries, entity_queries(prefix)]),
        mutation=_merged("Mutation", "Changes the fleet, where `writes` is on.", mutations),
        subscription=subscription.Subscription,
        config=StrawberryConfig(name_converter=names, scalar_map=names.scalars(SCALARS)),
        execution_context_class=executor_class,
        federation_version="2.7",
    )
    # Records stand for Strawberry's types, which are never instantiated.
    schema._schema.type_map["_Entity"].resolve_type = type_resolver(prefix)  # type: ignore[attr-defined]
    return schema


def _merged(name: str, description: str, parts: list[type]) -> type:
    return strawberry.type(type(name, tuple(parts), {}), description=description)
