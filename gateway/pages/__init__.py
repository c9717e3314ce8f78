"""What a browser gets."""

from functools import cache

from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from strawberry.http.ides import get_graphql_ide_html


def graphiql() -> Response:
    """The answer to a browser's GET of /graphql."""
    return HTMLResponse(_graphiql_html(), headers={"x-frame-options": "DENY"})


def routes() -> list[BaseRoute]:
    return [Route("/", RedirectResponse("graphql"), methods=["GET"])]


@cache
def _graphiql_html() -> str:
    return get_graphql_ide_html("graphiql")
