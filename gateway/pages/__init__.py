"""What a browser gets. The pages hold no data, so they need no token; what they ask for does."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from string import Template
from typing import Any

from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from gateway.pages import assets, documents

_HERE = Path(__file__).parent
# Browsers ask before each reuse, so that no page runs with the scripts of an older release.
_HEADERS = {"cache-control": "no-cache", "x-content-type-options": "nosniff"}
_POLICY = (
    "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
# Under Trusted Types with no policy, the browser refuses to parse any string as HTML.
_OVERVIEW_POLICY = (
    f"{_POLICY}; script-src 'self'; style-src 'self'; img-src 'self'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_CURE_FOR_CDN = (
    "This copy of fleetgraph was built without npm, so GraphiQL comes from cdn.jsdelivr.net, which "
    "your browser could not reach. Install fleetgraph again with npm on PATH, and GraphiQL will "
    "need no internet."
)
_CURE_FOR_OWN = (
    "Its files did not arrive whole. If a proxy is in front of the gateway, it must pass "
    "static/ on unchanged, as well as graphql."
)


def graphiql() -> Response:
    """The answer to a browser's GET of /graphql."""
    files = assets.graphiql_assets()
    remote = " ".join(file.url for file in files if file.url.startswith(assets.CDN))
    page = Template((_HERE / "graphiql.html").read_text("utf-8")).substitute(
        assets="\n    ".join(file.tag for file in files),
        origin="cdn.jsdelivr.net" if remote else "the gateway",
        hint=_CURE_FOR_CDN if remote else _CURE_FOR_OWN,
    )
    # GraphiQL's dialogs add style elements, and its fonts and icons are inside its stylesheet.
    policy = (
        f"{_POLICY}; script-src 'self' {remote}; style-src 'self' 'unsafe-inline' {remote}; "
        "img-src 'self' data:; font-src data:"
    )
    return HTMLResponse(page, headers=_page_headers(policy) | {"vary": "accept"})


def routes(prefix: str = "") -> list[BaseRoute]:
    """`prefix` is that of the schema's names. Every URL in the pages is relative."""
    overview = (_HERE / "overview.html").read_text("utf-8")
    module = (
        f"export const operations = {json.dumps(documents.overview(prefix))};\n"
        f"export const examples = {json.dumps(documents.examples(prefix))};\n"
        f"export const prefix = {json.dumps(prefix)};\n"
    )
    folders = {"/static/vendor": assets.VENDOR, "/static": _HERE / "static"}
    return [
        Route("/", _constant(overview, "text/html", _page_headers(_OVERVIEW_POLICY))),
        Route("/static/documents.js", _constant(module, "text/javascript", _HEADERS)),
        *(_mount(path, folder) for path, folder in folders.items() if folder.is_dir()),
    ]


def _mount(path: str, folder: Path) -> Mount:
    compressed = Middleware(GZipMiddleware, compresslevel=1)
    return Mount(path, _Files(directory=folder), middleware=[compressed])


def _page_headers(policy: str) -> dict[str, str]:
    return _HEADERS | {"content-security-policy": policy, "referrer-policy": "same-origin"}


def _constant(
    text: str, media_type: str, headers: dict[str, str]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(_: Request) -> Response:
        return Response(text, media_type=media_type, headers=headers)

    return endpoint


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS)
        return response
