"""Relay connections, with `items` as the short form."""

from typing import Generic, TypeVar

import strawberry

from resolvers.queries.paging import DEFAULT_PAGE, LARGEST_PAGE
from schema.core.fields import Argument, field
from schema.types.source import DEGRADED, Source

Item = TypeVar("Item")

PAGING = {
    "first": Argument(int, f"How many to return, from 0 to {LARGEST_PAGE}.", DEFAULT_PAGE),
    "after": Argument(str | None, "The endCursor of the page before. Valid on every replica."),
}


@strawberry.federation.type(shareable=True, description="Where a page lies in its list.")
class PageInfo:
    has_next_page: bool = field("Whether any item follows this page.")
    has_previous_page: bool = field("Whether any item precedes this page.")
    start_cursor: str | None = field("The first item's cursor. Null for an empty page.")
    end_cursor: str | None = field("The last item's cursor. Null for an empty page.")


@strawberry.type(description="An item, and its place in the list.")
class Edge(Generic[Item]):
    node: Item = field("The item.")
    cursor: str = field("Pass it as `after` to go on from here.")


@strawberry.type(description="One page of a list. The default order is by id.")
class Connection(Generic[Item]):
    items: list[Item] = field("The items on this page.")
    edges: list[Edge[Item]] = field("The same items, each with its cursor.")
    page_info: PageInfo = field("Where this page lies in the list.")
    total_count: int = field("The matching items on all pages, from the sources that have data.")
    degraded_sources: list[Source] = field(DEGRADED)
