"""Pages with keyset cursors: a cursor holds a sort key, so it is valid on any replica."""

import base64
import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from resolvers.core.errors import BadUserInput
from resolvers.model.source import Source

DEFAULT_PAGE, LARGEST_PAGE = 100, 5000

_id = attrgetter("id")


class Order(NamedTuple):
    """By a value, unknown ones last, and then by id."""

    name: str = "ID"
    value: Callable[[Any], Any] | None = None
    value_type: type = str
    descending: bool = False

    def key(self, record: Any) -> Any:
        return self._key(self.value(record), record.id) if self.value else record.id

    def cursor(self, record: Any) -> str:
        place = (self._label, self.value and self.value(record), record.id)
        return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")

    def key_in(self, cursor: str) -> Any:
        """Raises BadUserInput."""
        try:
            text = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
            label, value, record_id = msgspec.json.decode(text, type=tuple[str, Any, str])
            if label == self._label:
                value = msgspec.convert(value, self.value_type | None)
                return self._key(value, record_id) if self.value else record_id
            problem = "the cursor is from a list in another order"
        except (ValueError, RecursionError):
            problem = "this is not a cursor"
        raise BadUserInput(f"Argument 'after': {problem}; pass the endCursor of the page before.")

    @property
    def _label(self) -> str:
        return f"-{self.name}" if self.descending else self.name

    def _key(self, value: object, record_id: str) -> tuple[bool, object, str]:
        return (value is None) != self.descending, 0 if value is None else value, record_id


BY_ID = Order()


class Edge(NamedTuple):
    node: Any
    cursor: str


class Page(msgspec.Struct, frozen=True, gc=False):
    items: Sequence[Any]
    total_count: int
    has_previous_page: bool
    has_next_page: bool
    degraded_sources: Sequence[Source]
    order: Order

    @property
    def edges(self) -> list[Edge]:
        return [Edge(item, self.order.cursor(item)) for item in self.items]

    @property
    def page_info(self) -> "Page":
        return self

    @property
    def start_cursor(self) -> str | None:
        return self.order.cursor(self.items[0]) if self.items else None

    @property
    def end_cursor(self) -> str | None:
        return self.order.cursor(self.items[-1]) if self.items else None


class Window:
    """Which page is wanted. Raises BadUserInput, so make it before reading anything."""

    def __init__(
        self, first: int = DEFAULT_PAGE, after: str | None = None, order: Order = BY_ID
    ) -> None:
        if not 0 <= first <= LARGEST_PAGE:
            raise BadUserInput(f"Argument 'first': {first} is not from 0 to {LARGEST_PAGE}.")
        self._first, self._order = first, order
        self._key = order.key if order.value else _id
        self._after = order.key_in(after) if after else None

    def page(self, records: Sequence[Any], degraded: Sequence[Source]) -> Page:
        """`records` are in order of id."""
        order, after, total = self._order, self._after, len(records)
        if order.value:
            records = sorted(records, key=self._key)
        if order.descending:
            end = total if after is None else bisect_left(records, after, key=self._key)
            before, items = total - end, records[max(0, end - self._first) : end][::-1]
        else:
            before = 0 if after is None else bisect_right(records, after, key=self._key)
            items = records[before : before + self._first]
        return Page(items, total, before > 0, before + len(items) < total, degraded, order)

    def shortlist(self, records: Sequence[Any]) -> list[Any]:
        """Of records in any order, those that could be on the page, or next to it."""
        keys, after, count = list(map(self._key, records)), self._after, self._first + 1
        places: Sequence[int] = range(len(keys))
        descending, earlier = self._order.descending, []
        if after is not None:
            is_later = after.__gt__ if descending else after.__lt__
            earlier = [next((at for at in places if not is_later(keys[at])), None)]
            places = [at for at in places if is_later(keys[at])]
        best = (heapq.nlargest if descending else heapq.nsmallest)(count, places, keys.__getitem__)
        return [records[at] for at in (*earlier, *best) if at is not None]

    def page_of_shortlist(self, records: list[Any], total: int, degraded: Sequence[Source]) -> Page:
        page = self.page(sorted(records, key=_id), degraded)
        return msgspec.structs.replace(page, total_count=total)
