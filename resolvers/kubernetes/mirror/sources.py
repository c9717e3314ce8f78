"""The state of a cluster's sources, from the state of their tables."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from resolvers.kubernetes.mirror.table import Table
from resolvers.model.source import Source, SourceKind, SourceState, source_id


def sources_of(tables: Sequence[Table[Any]]) -> dict[SourceKind, Source]:
    """A source that has required kinds stands for those alone."""
    sources = {}
    for kind in dict.fromkeys(table.kind.source for table in tables):
        present = [table for table in tables if table.kind.source is kind and not table.absent]
        if present:
            required = [table for table in present if not table.kind.optional]
            sources[kind] = _combined(required or present)
    return sources


def source_of(table: Table[Any], sources: dict[SourceKind, Source]) -> Source:
    """What a reader of this table is told."""
    if table.absent:
        return sources[SourceKind.KUBERNETES]
    return _combined([table]) if table.kind.optional else sources[table.kind.source]


def _combined(tables: Sequence[Table[Any]]) -> Source:
    """The first decides whether there is data: nodes are worth serving without their pods."""
    first = tables[0]
    if not first.has_data:
        return _describe(first, first.state, first.observed_at)
    if loading := next((each for each in tables if each.state is SourceState.LOADING), None):
        return _describe(loading, SourceState.LOADING, None)
    worst = min(tables, key=lambda table: (table.error is None, table.observed_at or 0))
    state = SourceState.STALE if worst.error else SourceState.FRESH
    return _describe(worst, state, worst.observed_at or first.observed_at)


def _describe(table: Table[Any], state: SourceState, observed_at: float | None) -> Source:
    kind, error = table.kind, table.error
    loading = f"listing {kind.plural}" if state is SourceState.LOADING else None
    return Source(
        id=source_id(table.cluster_id, kind.source),
        cluster_id=table.cluster_id,
        kind=kind.source,
        state=state,
        observed_at=datetime.fromtimestamp(observed_at, UTC) if observed_at else None,
        message=f"{kind.plural}: {error}" if error else loading,
        hint=error.hint if error else None,
    )
