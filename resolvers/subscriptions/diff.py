"""What a subscription's selection shows at one moment, and how that differs from an earlier one."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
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

# A subscriber who has missed more changes than this starts afresh.
MOST_MISSED = 16
_SOME_ID = "?"

_id = attrgetter("id")


class Difference(Struct, frozen=True):
    """An event of a subscription to a list."""

    reset: bool = False
    changed: Sequence[Any] = ()
    removed_ids: Sequence[str] = ()
    degraded_sources: Sequence[Source] = ()


class Delivered(Struct, frozen=True, eq=False):
    """What a subscriber holds, as fingerprints. Those who are up to date share one."""

    # Counts the moments that differed from the one before.
    number: int
    # By record id.
    rows: Mapping[str, int]
    # Of whatever is not a row.
    rest: int


class Update(Struct, frozen=True, eq=False):
    seen: Delivered
    # None when the subscriber would see nothing new.
    event: object | None


class _Rest(NamedTuple):
    """What an event shows apart from its rows."""

    fingerprint: int
    shows_removed: bool = False
    # It names no source, so nothing in it can change.
    is_constant: bool = False


class _Rendering(NamedTuple):
    # The event of a reset.
    whole: object
    rows: Mapping[str, int]
    rest: _Rest
    unknown: UnknownIds = UnknownIds()
    shows_changed: bool = False


class Evaluation:
    def __init__(self, context: Context, look: _Rendering, previous: "Evaluation | None") -> None:
        # Events are rendered in it, so that they show what was compared.
        self.context = context
        self.look = look
        self._steps: dict[Delivered, Update] = {}
        if previous and previous.look[1:] == look[1:]:
            self.seen: Delivered = previous.seen
        else:
            number = previous.seen.number + 1 if previous else 1
            self.seen = Delivered(number, look.rows, look.rest.fingerprint)

    def update_from(self, seen: Delivered | None) -> Update:
        """Brings a subscriber up to date. Those who hold the same get the same step."""
        if seen is None:
            return self._reset
        if seen not in self._steps:
            self._steps[seen] = self._step(seen)
        return self._steps[seen]

    @cached_property
    def _reset(self) -> Update:
        return Update(self.seen, self.look.whole)

    def _step(self, seen: Delivered) -> Update:
        look, held, rest = self.look, seen.rows, self.seen.rest
        if not isinstance(look.whole, Difference):
            return self._reset if seen.rest != rest else Update(self.seen, None)
        changed = [each for each in look.whole.changed if held.get(each.id) != look.rows[each.id]]
        missing = held.keys() - look.rows.keys()
        kept = {key: held[key] for key in missing if look.unknown.covers(key)}
        removed = sorted(missing - kept.keys())
        is_news = (changed and look.shows_changed) or (removed and look.rest.shows_removed)
        now = Delivered(self.seen.number, {**look.rows, **kept}, rest) if kept else self.seen
        if not is_news and seen.rest == rest:
            return Update(now, None)
        missed = self.seen.number - seen.number - 1
        if missed > MOST_MISSED or (missed > 0 and 2 * len(changed) > len(look.rows)):
            return self._reset
        return Update(now, Difference(False, changed, removed, look.whole.degraded_sources))


async def observe(
    context: Context, topic: Topic, render: Render, previous: Evaluation | None
) -> Evaluation:
    found = await topic(context)
    if isinstance(found, RecordList):
        look = await _look_at(found, context, render, previous.look if previous else None)
    else:
        look = _Rendering(found, {}, _Rest((await render(context, found)).fingerprint()))
    return Evaluation(context, look, previous)


async def _look_at(
    listing: RecordList, context: Context, render: Render, before: _Rendering | None
) -> _Rendering:
    """Renders events made for the purpose, so aliases, fragments and directives need no code."""
    records = listing.records
    rows = await render(context, Difference(changed=records))
    prints = dict(zip(map(_id, records), rows.row_fingerprints(len(records)), strict=True))
    # Known only now, since the selection's joins use sources too.
    degraded = context.degraded_sources
    if before and before.rest.is_constant and not degraded:
        rest = before.rest
    else:
        shown = await render(context, Difference(removed_ids=[_SOME_ID], degraded_sources=degraded))
        rest = _Rest(shown.fingerprint(), [_SOME_ID] in shown.lists(), is_constant=not degraded)
    whole = Difference(True, records, (), degraded)
    return _Rendering(whole, prints, rest, listing.unknown, shows_changed=bool(rows.lists()))
