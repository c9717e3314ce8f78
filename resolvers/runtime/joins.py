"""Builds joins: functions from many parents to one result each, where a failure is a result too."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import wraps
from inspect import iscoroutinefunction
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct

from resolvers.core.eager import overlap
from resolvers.core.errors import BadUserInput, UpstreamUnavailable
from resolvers.kubernetes.kinds import KINDS
from resolvers.kubernetes.kinds.kind import View
from resolvers.model.ids import IdKind, split_id, split_ids
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context, Read

T = TypeVar("T")
Column = Sequence[Any]
# Takes the context, the parents and the field's arguments. It may be a coroutine function.
Join = Callable[..., Any]


def per_cluster(join: Join) -> Join:
    """Calls `join(context, cluster, parents, **arguments)` once for each cluster's parents.

    It may return None for all of them at once. If it raises UpstreamUnavailable, only they fail.
    """

    def one(context: Context, key: str, parents: Column, arguments: Any) -> Column:
        cluster = context.clusters.get(key)
        try:
            return (cluster and join(context, cluster, parents, **arguments)) or _nulls(parents)
        except UpstreamUnavailable as error:
            return [error] * len(parents)

    async def one_fetched(context: Context, key: str, parents: Column, arguments: Any) -> Column:
        cluster = context.clusters.get(key)
        try:
            found = cluster and await join(context, cluster, parents, **arguments)
        except UpstreamUnavailable as error:
            return [error] * len(parents)
        return found or _nulls(parents)

    @wraps(join)
    def at_hand(context: Context, parents: Column, **arguments: Any) -> Column:
        if len(parents) == 1:
            return one(context, parents[0].cluster_id, parents, arguments)
        keys, groups = _split(parents)
        return _merge(keys, {k: one(context, k, group, arguments) for k, group in groups.items()})

    @wraps(join)
    async def fetched(context: Context, parents: Column, **arguments: Any) -> Column:
        if len(parents) == 1:
            return await one_fetched(context, parents[0].cluster_id, parents, arguments)
        keys, groups = _split(parents)
        results = await overlap(one_fetched(context, *each, arguments) for each in groups.items())
        return _merge(keys, dict(zip(groups, results, strict=True)))

    return fetched if iscoroutinefunction(join) else at_hand


def _nulls(parents: Column) -> Column:
    return [None] * len(parents)


def _split(parents: Column) -> tuple[list[str] | None, Mapping[str, Column]]:
    """Each cluster's parents; and each parent's cluster, unless they come cluster by cluster."""
    keys = [parent.cluster_id for parent in parents]
    if keys and keys.count(keys[0]) == len(keys):
        return None, {keys[0]: parents}
    groups: dict[str, Column] = {}
    end = 0
    for key, run in groupby(keys):
        if key in groups:
            return keys, _scattered(keys, parents)
        groups[key] = parents[end : (end := end + len(list(run)))]
    return None, groups


def _scattered(keys: list[str], parents: Column) -> Mapping[str, Column]:
    groups = defaultdict(list)
    for key, parent in zip(keys, parents, strict=True):
        groups[key].append(parent)
    return groups


def _merge(keys: list[str] | None, results: Mapping[str, Column]) -> Column:
    if keys is None:
        return list(chain.from_iterable(results.values()))
    rest = {key: iter(column) for key, column in results.items()}
    return list(map(next, map(rest.__getitem__, keys)))


async def together(jobs: Sequence[Awaitable[T]]) -> list[T]:
    """A single job needs no task, so one whose data is at hand does not suspend at all."""
    return [await jobs[0]] if len(jobs) == 1 else await asyncio.gather(*jobs)


def reading(join: Join, *reads: Read) -> Join:
    """Declares all that a result depends on, besides its parent, arguments and caller's scope.

    While they give the same objects, a stored row is used without running the join. So they must
    note their sources as the join does.
    """
    join.reads = reads  # type: ignore[attr-defined]
    return join


def _once(read: Read) -> Read:
    """The same result throughout an operation, as a snapshot gives."""

    async def read_once(context: Context, cluster: Cluster) -> Any:
        if (key := (read, cluster)) in context.join_inputs:
            return context.join_inputs[key]
        return context.join_inputs.setdefault(key, await read(context, cluster))

    return read_once


def lookup(records_of: Read, key: str, default: object = None) -> Join:
    """Finds each parent's attribute `key` in what `records_of` gives for its cluster."""
    key_of, is_fetched = attrgetter(key), iscoroutinefunction(records_of)
    read = _once(records_of) if is_fetched else records_of

    def find(records: Mapping[Any, Any] | None, parents: Column) -> Column | None:
        if records is None:
            return None
        return list(map(records.get, map(key_of, parents), repeat(default)))

    def at_hand(context: Context, cluster: Cluster, parents: Column) -> Column | None:
        return find(read(context, cluster), parents)

    async def fetched(context: Context, cluster: Cluster, parents: Column) -> Column | None:
        return find(await read(context, cluster), parents)

    return reading(per_cluster(fetched if is_fetched else at_hand), read)


def mirrored(view: View[Any], key: str) -> Join:
    """Finds each parent's attribute `key` among the records of a kind or an index."""
    return lookup(lambda context, cluster: context.records(cluster, view), key)


def visible_lists(context: Context, cluster: Cluster, lists: Column) -> Column:
    """For lists of records that were read from nodes, and not through `context.records`."""
    if context.namespaces(cluster.id) is None:
        return lists
    return [each and context.visible(cluster, each) for each in lists]


def of_cluster(value_of: Callable[..., Awaitable[Any]]) -> Join:
    """One value for the parent's whole cluster, from `value_of(context, cluster, **arguments)`."""

    async def join(context: Context, cluster: Cluster, parents: Column, **arguments: Any) -> Column:
        return [await value_of(context, cluster, **arguments)] * len(parents)

    return per_cluster(join)


def each(value_of: Callable[..., Any]) -> Join:
    """For what follows from the parent and the arguments alone."""

    def join(_: Context, parents: Column, **arguments: Any) -> Column:
        return [value_of(parent, **arguments) for parent in parents]

    return join


def attribute(values: Column, name: str) -> list[Any]:
    """Of each value, leaving nulls and failures as they are."""
    return [v if v is None or isinstance(v, Exception) else getattr(v, name) for v in values]


class Reference(Struct, gc=False):
    id: str
    cluster_id: str
    name: str


def reference(kind: IdKind, text: str, argument: str) -> Reference:
    """Raises BadUserInput."""
    try:
        return Reference(text, *split_id(kind, text))
    except ValueError as error:
        raise BadUserInput(f"Argument '{argument}': {error}") from None


def names_by_cluster(
    kind: IdKind, ids: Iterable[str] | None, argument: str
) -> dict[str, set[str]] | None:
    """The ids of a filter, or None where it gives none. Raises BadUserInput."""
    if ids is None:
        return None
    names: dict[str, set[str]] = {}
    for text in ids:
        found = reference(kind, text, argument)
        names.setdefault(found.cluster_id, set()).add(found.name)
    return names


def finder(kind: IdKind, join: Join) -> Callable[[Context, Sequence[str]], Awaitable[Column]]:
    """Looks up records by id, given a join from References. A malformed id fails alone."""

    async def find(context: Context, ids: Sequence[str]) -> Column:
        parsed: Column
        try:
            valid = parsed = list(map(Reference, ids, *split_ids(kind, ids)))
        except ValueError:
            parsed = [_reference_or_error(kind, text) for text in ids]
            valid = [one for one in parsed if type(one) is Reference]
        if may_be_in_child:
            context.unlisted_children(map(attrgetter("cluster_id"), valid))
        found: Column = await join(context, valid) if is_async else join(context, valid)
        if valid is parsed:
            return found
        rest = iter(found)
        return [next(rest) if type(one) is Reference else one for one in parsed]

    is_async = iscoroutinefunction(join)
    may_be_in_child = any(each.id_kind == kind and each.in_children for each in KINDS)
    return find


def _reference_or_error(kind: IdKind, text: str) -> Reference | BadUserInput:
    try:
        return reference(kind, text, "id")
    except BadUserInput as error:
        return error


def clusters_in(context: Context, *limits: Iterable[str] | None) -> list[Cluster]:
    """The caller's clusters whose ids are in each of the given limits."""
    clusters = list(context.clusters.values())
    for ids in limits:
        if ids is not None:
            wanted = set(ids)
            context.unknown_clusters |= wanted.difference(context.clusters, context.upstreams)
            clusters = [cluster for cluster in clusters if cluster.id in wanted]
    return clusters


async def across(
    clusters: Sequence[Cluster],
    read: Callable[[Cluster], Awaitable[T | None]],
) -> dict[Cluster, T]:
    """What each cluster gives. One that cannot be read is left out; the context has noted it."""

    async def attempt(cluster: Cluster) -> T | None:
        try:
            return await read(cluster)
        except UpstreamUnavailable:
            return None

    results = await overlap(map(attempt, clusters))
    return {c: result for c, result in zip(clusters, results, strict=True) if result is not None}
