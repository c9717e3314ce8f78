"""Lists an environment's databases, which the admin API calls clusters."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

from msgspec import Raw

from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient, decode_each, segment
from resolvers.upstreams.kubeblocks import wire

_MOST_PAGES = 1000


async def list_databases(
    client: RestClient, path: str, filters: dict[str, str]
) -> tuple[list[wire.DatabaseItem], tuple[str, ...]]:
    """Every page's databases, and a text for whatever had to be left out."""
    raws, total = await _read_pages(client, path, filters)
    items, malformed = decode_each(raws, wire.DatabaseItem, lambda item: item, what="database")
    if total > len(raws):
        malformed += (f"{total - len(raws)} of {total} databases: no page lists them",)
    # A database that is created meanwhile pushes another onto two pages.
    unique = {(item.id, item.org_name, item.name): item for item in items}
    return list(unique.values()), malformed


async def find_organizations(
    client: RestClient, environment: str, organizations: Iterable[str]
) -> dict[str | None, str]:
    """By database id, for a list that does not say whose each is."""
    found: dict[str | None, str] = {}
    for organization in organizations:
        path = f"/admin/v1/organizations/{segment(organization)}/clusters"
        items, _ = await list_databases(client, path, {"environmentName": environment})
        found |= {item.id: organization for item in items if item.id}
    return found


async def _read_pages(
    client: RestClient, path: str, filters: dict[str, str]
) -> tuple[list[Raw], int]:
    raws: list[Raw] = []
    asked = [filters]
    while True:
        page = await client.json("GET", path, wire.Page, call="list databases", params=asked[-1])
        raws += page.items or ()
        links = page.page_result or wire.PageResult()
        total = links.total_size or 0
        if not page.items or not links.next or 0 < total <= len(raws):
            return raws, total
        # Only the link's query is used, so that it cannot send our credentials anywhere else.
        following = dict(parse_qsl(links.next.partition("?")[2])) | filters
        if following in asked or len(asked) == _MOST_PAGES:
            raise UpstreamError(
                "list databases answered paging links that never reach a last page",
                hint="check that no proxy drops the query string",
            )
        asked.append(following)
