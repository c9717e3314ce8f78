"""Reduces what a selection shows to hashes, so that no answer is kept for comparing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

_encode = msgspec.json.Encoder().encode


class Rendered(NamedTuple):
    """An event as its subscriber would see it. Objects are dicts or msgspec structs."""

    event: Any
    # The path of each error, from the event down. Null with an error is not the same as null.
    error_paths: Sequence[tuple[str | int, ...]]

    def fingerprint(self) -> int:
        return hash((_encode(self.event), frozenset(self.error_paths)))

    def lists(self) -> list[list[Any]]:
        """The event's own lists that are not empty, under whatever alias."""
        event = self.event
        values = event.values() if isinstance(event, dict) else msgspec.structs.astuple(event)
        return [value for value in values if isinstance(value, list) and value]

    def row_fingerprints(self, count: int) -> list[int]:
        """For an event in which only one field, selected any number of times, has `count` rows."""
        if not (lists := self.lists()):
            return [0] * count
        rows = lists[0] if len(lists) == 1 else zip(*lists, strict=True)
        hashes = list(map(hash, map(_encode, rows)))
        for key, index, *below in self.error_paths:
            hashes[int(index)] ^= hash((key, *below))
        return hashes
