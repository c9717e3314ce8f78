"""Settings before validation: nested values that remember where each was written."""

from typing import Any

from resolvers.core.errors import SettingsError

KeyPath = tuple[str | int, ...]


def spell(path: KeyPath) -> str:
    """As `clusters[0].pools.url`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


class Tree:
    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self.values = values or {}
        self.places: dict[KeyPath, str] = {}

    def place_of(self, path: KeyPath) -> str | None:
        """Where this key, or else the nearest block around it, was written."""
        enclosing = (path[:length] for length in range(len(path), 0, -1))
        return next((self.places[key] for key in enclosing if key in self.places), None)

    def override(self, path: KeyPath, value: object, place: str) -> None:
        self.values = _with_value(self.values, path, value, place)
        self.places = {key: at for key, at in self.places.items() if key[: len(path)] != path}
        for length in range(1, len(path) + 1):
            self.places.setdefault(path[:length], place)


def _with_value(block: Any, path: KeyPath, value: object, place: str) -> Any:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        items = _copy(block, list, place, "has an index where the settings have no list")
        if key > len(items):
            raise SettingsError(f"{place}: the list has {len(items)} items; count from 0")
        earlier = items[key] if key < len(items) else None
        items[key : key + 1] = [_with_value(earlier, rest, value, place)]
        return items
    entries = _copy(block, dict, place, f"has {key!r} where the settings have no block of keys")
    # A secret replaces its `_file` form, and the other way round.
    entries.pop(key.removesuffix("_file") if key.endswith("_file") else f"{key}_file", None)
    entries[key] = _with_value(entries.get(key), rest, value, place)
    return entries


def _copy(block: object, kind: type, place: str, complaint: str) -> Any:
    if block is not None and not isinstance(block, kind):
        raise SettingsError(f"{place}: {complaint}")
    return kind(block or ())
