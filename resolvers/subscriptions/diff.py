"""Evaluates a subscription's selection, and works out what each subscriber has yet to be sent."""

from array import array
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from resolvers.model.source import Source
from resolvers.runtime.context import Context
from resolvers.subscriptions.fingerprints import Rendered
from resolvers.subscriptions.topics import RecordList, UnknownIds

# Reads a RecordList, or else a report that is sent whole.
Topic = Callable[[Context], Awaitable[object]]
# Runs the subscriber's selection on an event. Raises if no data is left.
Render = Callable[[Context, object], Awaitable[Rendered]]

# A subscriber who has missed more changes than this gets a reset.
MOST_MISSED = 16
_PLACEHOLDER_ID = "?"

_id = attrgetter("id")


class Difference(Struct, frozen=True):
    """An event of a subscription to a list."""

    reset: bool = False
    changed: Sequence[Any] = ()
    removed_ids: Sequence[str] = ()
    degraded_sources: Sequence[Source] = ()


class Rows(NamedTuple):
    """Each record's fingerprint. Kept between runs, where a dict would be four times as large."""

    ids: tuple[str, ...] = ()
    fingerprints: Sequence[int] = ()

    def by_id(self) -> dict[str, int]:
        return dict(zip(self.ids, self.fingerprints, strict=True))


class Delivered(Struct, frozen=True, eq=False):
    """What a subscriber has been sent, as fingerprints. Those who are up to date share one."""

    # Counts the evaluations that differed from the one before.
    version: int
    rows: Rows
    # Of the fields other than the rows.
    envelope: int


class Update(Struct, frozen=True, eq=False):
    """What to send a subscriber, and what it has afterwards."""

    delivered: Delivered
    # None when the subscriber would see nothing new.
    event: object | None


class _Envelope(NamedTuple):
    """An event's fields other than its rows. For a report, that is all of them."""

    fingerprint: int
    selects_removed: bool = False
    # It names no degraded source, so nothing in it can change.
    is_constant: bool = False


class _Rendering(NamedTuple):
    rows: Rows
    envelope: _Envelope
    unknown: UnknownIds = UnknownIds()
    selects_changed: bool = False


class Baseline(NamedTuple):
    """What the next run is compared with. It holds neither records nor a snapshot."""

    rendering: _Rendering
    # What an up-to-date subscriber has: the same object for as long as nothing changes.
    current: Delivered


class Evaluation:
    """One run of a selection."""

    def __init__(
        self, context: Context, reset: object, rendering: _Rendering, previous: Baseline | None
    ) -> None:
        # Events are rendered in it, so that they show what was compared.
        self.context = context
        self._reset_event = reset
        self._updates: dict[Delivered, Update] = {}
        if previous and previous.rendering == rendering:
            self.baseline = previous
        else:
            version = previous.current.version + 1 if previous else 1
            current = Delivered(version, rendering.rows, rendering.envelope.fingerprint)
            self.baseline = Baseline(rendering, current)

    def update_from(self, delivered: Delivered | None) -> Update:
        """Brings a subscriber up to date. Those who were sent the same share one update."""
        if delivered is None:
            return self._reset
        if delivered not in self._updates:
            self._updates[delivered] = self._diff(delivered)
        return self._updates[delivered]

    @cached_property
    def _reset(self) -> Update:
        return Update(self.baseline.current, self._reset_event)

    def _diff(self, old: Delivered) -> Update:
        (new, current), full = self.baseline, self._reset_event
        same_envelope = old.envelope == current.envelope
        if not isinstance(full, Difference):
            return Update(current, None) if same_envelope else self._reset
        before, now = old.rows.by_id(), new.rows.by_id()
        changed = [each for each in full.changed if before.get(each.id) != now[each.id]]
        missing = before.keys() - now.keys()
        kept = {key: before[key] for key in missing if new.unknown.covers(key)}
        removed = sorted(missing - kept.keys())
        is_visible = (changed and new.selects_changed) or (removed and new.envelope.selects_removed)
        if kept:
            rows = Rows((*now, *kept), array("q", [*now.values(), *kept.values()]))
            current = Delivered(current.version, rows, current.envelope)
        if same_envelope and not is_visible:
            return Update(current, None)
        missed = current.version - old.version - 1
        if missed > MOST_MISSED or (missed > 0 and 2 * len(changed) > len(now)):
            return self._reset
        return Update(current, Difference(False, changed, removed, full.degraded_sources))


async def evaluate(
    context: Context, topic: Topic, render: Render, previous: Baseline | None
) -> Evaluation:
    found = await topic(context)
    if isinstance(found, RecordList):
        before = previous.rendering if previous else None
        return Evaluation(context, *await _render_list(found, context, render, before), previous)
    rendering = _Rendering(Rows(), _Envelope((await render(context, found)).fingerprint()))
    return Evaluation(context, found, rendering, previous)


async def _render_list(
    listing: RecordList, context: Context, render: Render, before: _Rendering | None
) -> tuple[Difference, _Rendering]:
    """Renders synthetic events, so that aliases, fragments and directives need no code here."""
    records = listing.records
    shown = await render(context, Difference(changed=records))
    rows = Rows(tuple(map(_id, records)), array("q", shown.row_fingerprints(len(records))))
    selects_changed = bool(shown.lists())
    del shown  # The next render may wait for its turn.
    # Known only now, since the selection's joins use sources too.
    degraded = context.degraded_sources
    if before and before.envelope.is_constant and not degraded:
        envelope = before.envelope
    else:
        removed = [_PLACEHOLDER_ID]
        shown = await render(context, Difference(removed_ids=removed, degraded_sources=degraded))
        envelope = _Envelope(shown.fingerprint(), removed in shown.lists(), not degraded)
    reset = Difference(True, records, (), degraded)
    return reset, _Rendering(rows, envelope, listing.unknown, selects_changed)
