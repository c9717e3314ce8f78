"""`fleetgraph check`"""

import asyncio
import logging
from argparse import Namespace
from contextlib import aclosing
from typing import NamedTuple

from resolvers.runtime import Fleet

from gateway.access.issuer_keys import IssuerKeys
from gateway.settings import Settings, load_settings
from gateway.settings.auth import OidcSettings
from gateway.telemetry.logs import printable
from resolvers.cache import Cache
from resolvers.errors import UpstreamError
from resolvers.fleet.source import Source

_GOOD = ("FRESH", "OK")


class _Row(NamedTuple):
    name: str
    state: str
    detail: str | None = None
    cure: str | None = None


def run(arguments: Namespace) -> int:
    settings = load_settings(arguments.config, saved=arguments.saved)
    # The table says what the log would.
    logging.disable(logging.WARNING)
    rows = asyncio.run(_try_everything(settings))
    _print([_Row("SOURCE", "STATE", "DETAIL"), *rows])
    return int(any(row.state not in _GOOD for row in rows))


async def _try_everything(settings: Settings) -> list[_Row]:
    fleet = Fleet(settings)
    async with fleet:
        await fleet.wait_until_loaded()
        rows = [_source_row(source) for source in fleet.sources()]
        if settings.redis:
            rows.append(await _try_redis(fleet.cache))
    if settings.auth and settings.auth.oidc:
        rows.append(await _try_issuer(settings.auth.oidc))
    return rows


def _source_row(source: Source) -> _Row:
    return _Row(source.id.removeprefix("source:"), source.state.value, source.message, source.cure)


async def _try_redis(cache: Cache) -> _Row:
    try:
        await cache.check_redis()
    except UpstreamError as error:
        return _Row("redis", "UNAVAILABLE", str(error), error.cure)
    return _Row("redis", "OK")


async def _try_issuer(settings: OidcSettings) -> _Row:
    async with aclosing(IssuerKeys(settings)) as keys:
        await keys.load()
    if keys.failure is None:
        return _Row("oidc", "OK")
    cure = "check auth.oidc.issuer; for a private certificate authority, set auth.oidc.cacert"
    return _Row("oidc", "UNAVAILABLE", keys.failure, cure)


def _print(rows: list[_Row]) -> None:
    names, states = (max(len(row[column] or "") for row in rows) for column in (0, 1))
    for row in rows:
        print(printable(f"{row.name:{names}}  {row.state:{states}}  {row.detail or ''}".rstrip()))
        if row.cure:
            print(printable(f"{'':{names + states + 4}}cure: {row.cure}"))
