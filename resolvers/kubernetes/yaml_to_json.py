"""Writes YAML as JSON straight from the parser's events.

PyYAML's own loader first builds a node for every value, which takes fifty times the file's size.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec
import yaml
from yaml.constructor import ConstructorError

Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
# Kubernetes reads the last three as text, where PyYAML would make a datetime or fail on `=`.
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}
_COLLECTION_TAGS = (None, "!", f"{_TAG}map", f"{_TAG}seq")
# Anchors and aliases may copy this many bytes, and so many more for each character of the text.
_COPIED_BYTES, _COPIED_PER_CHARACTER = 8 * 2**20, 10

_encode = msgspec.json.encode
_decode_merged = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[dict[str, msgspec.Raw]]).decode


class AliasesTooLarge(Exception):
    pass


def yaml_to_json(text: str, copied_bytes: int | None = None) -> Iterator[bytes]:
    """Each document that is not empty. `copied_bytes` is what anchors and aliases may copy."""
    return _Converter(
        text, copied_bytes or _COPIED_BYTES + _COPIED_PER_CHARACTER * len(text)
    ).documents()


class _Converter:
    def __init__(self, text: str, limit: int) -> None:
        self._loader = Loader(text)
        self._next = self._loader.get_event
        self._anchors: dict[str, bytes] = {}
        self._copied, self._limit = 0, limit
        # Keys and most values repeat, and finding a plain scalar's type is the slow part.
        self._plain = lru_cache(maxsize=4096)(self._resolve_plain)

    def documents(self) -> Iterator[bytes]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                if (document := self._value(self._next(), is_root=True)) != b"null":
                    yield document

    def _value(self, event: Any, *, is_root: bool = False) -> bytes:
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _error("an alias has no anchor before it, or holds itself", event)
            return self._count(self._anchors[event.anchor], event)
        elif event.tag not in _COLLECTION_TAGS:
            raise _error("a tag that JSON has no form for", event)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(is_root)
        else:
            value = self._sequence()
        if event.anchor is not None:
            self._anchors[event.anchor] = self._count(value, event)
        return value

    def _count(self, value: bytes, event: Any) -> bytes:
        self._copied += len(value)
        if self._copied > self._limit:
            line, limit = event.start_mark.line + 1, self._limit
            size = f"{limit // 10**6} MB" if limit >= 10**6 else f"{limit // 1000} kB"
            raise AliasesTooLarge(f"line {line}: its aliases expand to over {size}")
        return value

    def _scalar(self, event: Any) -> bytes:
        if event.implicit[0]:
            return self._plain(event.value)
        if event.tag in (None, "!"):
            return _encode(event.value)
        try:
            return self._construct(event.tag, event.value)
        except (ConstructorError, LookupError, ValueError):
            raise _error("a tag that is unknown, or does not suit its value", event) from None

    def _resolve_plain(self, text: str) -> bytes:
        return self._construct(self._loader.resolve(yaml.ScalarNode, text, (True, False)), text)

    def _construct(self, tag: str, text: str) -> bytes:
        if tag in _TEXT_TAGS:
            return _encode(text)
        value = self._loader.construct_document(yaml.ScalarNode(tag, text))
        # .nan and .inf would be written as null, and so be left out.
        return _encode(text if isinstance(value, float) and not isfinite(value) else value)

    def _sequence(self) -> bytes:
        written = bytearray()
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            written += b"," if written else b""
            written += self._value(event)
        return b"".join((b"[", written, b"]"))

    def _mapping(self, is_root: bool) -> bytes:
        merged: dict[bytes, bytes] = {}
        own: dict[bytes, bytes] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and event.implicit[0]:
                merged |= self._merged(self._next())
                continue
            key = self._key(event)
            if is_root and key in own:
                # Two outputs appended with `>>` read as one, whose second half hides the first.
                name = msgspec.json.decode(key)
                raise _error(f"{name!r} appears twice; put a line of --- between documents", event)
            own[key] = self._value(self._next())
        parts = [part for key, value in (merged | own).items() for part in (b",", key, b":", value)]
        return b"".join([b"{", *parts[1:], b"}"])

    def _key(self, event: Any) -> bytes:
        key = self._value(event)
        if key.startswith((b"{", b"[")):
            raise _error("a key is not text", event)
        return key if key.startswith(b'"') else _encode(getattr(event, "value", key.decode()))

    def _merged(self, event: Any) -> dict[bytes, bytes]:
        try:
            given = _decode_merged(self._value(event))
        except msgspec.ValidationError:
            raise _error("<< takes a mapping, or a list of them", event) from None
        # The first to have a key wins.
        mappings = reversed(given) if isinstance(given, list) else [given]
        return {_encode(key): bytes(value) for each in mappings for key, value in each.items()}


def _error(problem: str, event: Any) -> ConstructorError:
    return ConstructorError(problem=problem, problem_mark=event.start_mark)
