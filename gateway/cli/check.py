"""`fleetgraph check`"""

import asyncio
import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import aclosing
from operator import attrgetter
from typing import NamedTuple

from gateway.auth.issuer_keys import IssuerKeys
from gateway.settings import Settings, load_settings
from gateway.settings.auth import OidcSettings
from gateway.telemetry.logs import printable
from resolvers.cache import Cache
from resolvers.core.errors import UpstreamError
from resolvers.runtime.cluster import Fetched
from resolvers.runtime.fleet import Fleet
from resolvers.upstreams.bacalhau.agent import Agent
from resolvers.upstreams.bacalhau.orchestrator import Orchestrator

_GOOD = ("FRESH", "OK")


class _Row(NamedTuple):
    name: str
    state: str
    detail: str | None = None
    hint: str | None = None


def run(arguments: Namespace) -> int:
    settings = load_settings(arguments.config, saved=arguments.saved, context=arguments.context)
    # The table says what the log would.
    logging.disable(logging.WARNING)
    rows = asyncio.run(_try_everything(settings))
    _print([_Row("SOURCE", "STATE", "DETAIL"), *rows])
    return int(any(row.state not in _GOOD for row in rows))


async def _try_everything(settings: Settings) -> list[_Row]:
    # Without Redis, or another replica's answers would stand in for the upstreams' own.
    async with Fleet(settings.model_copy(update={"redis": None})) as fleet:
        adapters = [adapter for cluster in fleet.configured for adapter in cluster.fetched]
        orchestrators = fleet.orchestrators.values()
        fetched = await asyncio.gather(
            *map(_try_fetched, [*adapters, *orchestrators]),
            *(_try_agent(each.name, a) for each in orchestrators for a in each.agents.values()),
        )
        await fleet.wait_until_loaded()
        rows = sorted([*fetched, *_mirrored_rows(fleet)], key=attrgetter("name"))
    if settings.redis:
        rows.append(await _try_redis(settings))
    if settings.auth and settings.auth.oidc:
        rows.append(await _try_issuer(settings.auth.oidc))
    return rows


def _mirrored_rows(fleet: Fleet) -> Iterator[_Row]:
    for cluster in fleet.clusters.values():
        # A child's id is a UUID, so it goes by its hub and its name.
        name = cluster.id if cluster.scope == cluster.id else f"{cluster.scope}/{cluster.name}"
        for source in cluster.mirror.snapshot.sources.values() if cluster.mirror else ():
            state, kind = source.state.value, source.kind.value.lower()
            yield _Row(f"{name}/{kind}", state, source.message, source.hint)
    for child_id, error in fleet.children.skipped.items():
        yield _Row(f"{child_id}/child", "SKIPPED", str(error), error.hint)


async def _try_fetched(adapter: Fetched | Orchestrator) -> _Row:
    name = adapter.source.id.removeprefix("source:")
    try:
        await adapter.probe()
    except UpstreamError as error:
        return _failed(name, error)
    return _Row(name, "FRESH")


async def _try_agent(orchestrator: str, agent: Agent) -> _Row:
    name = f"{orchestrator}/agent/{agent.address}"
    try:
        config = await agent.fetch_config()
    except UpstreamError as error:
        return _failed(name, error)
    return _Row(name, "OK", f"node {config.node_name}")


async def _try_redis(settings: Settings) -> _Row:
    try:
        async with Cache(settings.redis, settings.cache, lambda: None) as cache:
            await cache.check_redis()
    except UpstreamError as error:
        return _failed("redis", error)
    return _Row("redis", "OK")


def _failed(name: str, error: UpstreamError) -> _Row:
    return _Row(name, "UNAVAILABLE", str(error), error.hint)


async def _try_issuer(settings: OidcSettings) -> _Row:
    async with aclosing(IssuerKeys(settings)) as keys:
        await keys.load()
    if keys.failure is None:
        return _Row("oidc", "OK")
    hint = "check auth.oidc.issuer; for a private certificate authority, set auth.oidc.cacert"
    return _Row("oidc", "UNAVAILABLE", keys.failure, hint)


def _print(rows: list[_Row]) -> None:
    names, states = (max(len(row[column] or "") for row in rows) for column in (0, 1))
    for row in rows:
        print(printable(f"{row.name:{names}}  {row.state:{states}}  {row.detail or ''}".rstrip()))
        if row.hint:
            print(printable(f"{'':{names + states + 4}}cure: {row.hint}"))
