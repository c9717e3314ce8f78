"""The GraphQL contract: Strawberry types over the joins in `resolvers`."""

from schema.root import build_schema

__all__ = ["build_schema"]
