"""One cluster's objects, and the recent changes that watches are served from."""

import asyncio
import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple, overload

from gateway.demo.kubernetes.entries import Entry, Whole
from gateway.demo.kubernetes.kinds import ServedKind, served_kinds
from gateway.demo.objects import Json, timestamp

# Ten seconds of the heaviest churn. A watch that falls further behind gets a 410.
_CHANGES_KEPT = 50_000


class Change(NamedTuple):
    version: int
    old: Entry | None
    new: Entry | None


class Collection:
    """The objects of one kind."""

    def __init__(self, kind: ServedKind) -> None:
        self.kind = kind
        self.entries: dict[str, Entry] = {}
        self.objects: Sequence[Json] | None = None
        self.changes: list[Change] = []
        self.forgotten_through = 0
        self.watchers: set[asyncio.Event] = set()
        # Watches end when this moves on.
        self.epoch = 0

    def record(self, change: Change) -> None:
        self.objects = None
        self.changes.append(change)
        if len(self.changes) > 2 * _CHANGES_KEPT:
            self.forget(_CHANGES_KEPT)
        self.wake()

    def forget(self, count: int) -> None:
        if count:
            self.forgotten_through = self.changes[count - 1].version
            del self.changes[:count]

    def changes_after(self, version: int, limit: int) -> list[Change]:
        first = bisect_right(self.changes, version, key=attrgetter("version"))
        return self.changes[first : first + limit]

    def wake(self) -> None:
        for watcher in self.watchers:
            watcher.set()

    def end_watches(self) -> None:
        self.epoch += 1
        self.wake()


class ObjectStore:
    """Its methods act as the cluster's own components do: nothing is checked or refused."""

    def __init__(self, objects: Iterable[Json] = (), crds: Iterable[str] | None = None) -> None:
        """Without `crds`, all are installed."""
        self.version = 1
        self.compacted_at = 0
        self.kinds = served_kinds()
        self.crds = set(self.kinds if crds is None else crds)
        self.collections = {plural: Collection(kind) for plural, kind in self.kinds.items()}
        # The lists that are being paged through, by the first part of their continue tokens.
        self.open_lists: dict[str, tuple[int, list[Entry]]] = {}
        self._pods_by_node: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        for given in objects:
            self.put(given)

    def put(self, given: Json) -> Json:
        """Creates or replaces an object, status included, and returns it as stored."""
        kind = next(each for each in self.kinds.values() if each.name == given["kind"])
        metadata = given["metadata"]
        old = self.get(kind.plural, metadata["name"], metadata.get("namespace", ""))
        return self.put_entry(kind.plural, Whole(completed(kind, given, old), b"")).object

    def put_entry(self, plural: str, entry: Entry) -> Entry:
        self.version += 1
        stored = entry.at(self.version)
        self._replace(plural, _key(entry.name, entry.namespace), stored)
        return stored

    def get(self, plural: str, name: str, namespace: str = "") -> Json | None:
        entry = self.collections[plural].entries.get(self._key_in(plural, name, namespace))
        return None if entry is None else entry.object

    def delete(self, plural: str, name: str, namespace: str = "") -> None:
        """Raises KeyError if there is no such object."""
        key = self._key_in(plural, name, namespace)
        if key not in self.collections[plural].entries:
            raise KeyError(f"{plural}/{key}")
        self.version += 1
        self._replace(plural, key, None)

    def objects(self, plural: str) -> Sequence[Json]:
        """Not to be altered. It is the same sequence until an object of this kind changes."""
        collection = self.collections[plural]
        if collection.objects is None:
            entries = list(collection.entries.values())
            lazy = plural == "pods"
            collection.objects = _Decoded(entries) if lazy else [entry.object for entry in entries]
        return collection.objects

    def pods_on(self, node: str) -> Sequence[Json]:
        return _Decoded(self.entries_on(node))

    def entries_on(self, node: str) -> list[Entry]:
        return list(self._pods_by_node.get(node, {}).values())

    def install_crd(self, plural: str) -> None:
        self.crds.add(plural)

    def serve_as(self, plural: str, version: str) -> None:
        """As after an upgrade of its CRD, which no longer serves the old version."""
        group = self.kinds[plural].api_version.partition("/")[0]
        kind = self.kinds[plural] = replace(self.kinds[plural], api_version=f"{group}/{version}")
        self.collections[plural].kind = kind
        self.collections[plural].end_watches()

    def remove_crd(self, plural: str) -> None:
        for entry in list(self.collections[plural].entries.values()):
            self.delete(plural, entry.name, entry.namespace)
        self.crds.discard(plural)
        self.collections[plural].end_watches()

    def serves(self, kind: ServedKind) -> bool:
        return not kind.custom or kind.plural in self.crds

    def compact(self) -> None:
        """Every resource version and continue token given out so far has expired."""
        self.version += 1
        self.compacted_at = self.version
        self.open_lists.clear()
        for collection in self.collections.values():
            collection.forget(len(collection.changes))

    def expire_watches(self) -> None:
        """Compacts, and ends open watches with a 410 in place of what they have not yet sent."""
        self.compact()
        for collection in self.collections.values():
            collection.forgotten_through = self.version
            collection.wake()

    def end_watches(self) -> None:
        for collection in self.collections.values():
            collection.end_watches()

    def _key_in(self, plural: str, name: str, namespace: str) -> str:
        return _key(name, (namespace or "default") if self.kinds[plural].namespaced else "")

    def _replace(self, plural: str, key: str, new: Entry | None) -> None:
        collection = self.collections[plural]
        old = collection.entries.get(key)
        if new is None:
            del collection.entries[key]
        else:
            collection.entries[key] = new
        if plural == "pods" and old is not None:
            del self._pods_by_node[old.node][key]
        if plural == "pods" and new is not None:
            self._pods_by_node[new.node][key] = new
        collection.record(Change(self.version, old, new))


def completed(kind: ServedKind, given: Json, old: Json | None) -> Json:
    """With the defaults and the metadata that the server adds."""
    before = old["metadata"] if old else {}
    added: Json = {
        "uid": before.get("uid") or str(uuid.uuid4()),
        "creationTimestamp": before.get("creationTimestamp") or timestamp(),
    }
    if kind.namespaced:
        added["namespace"] = "default"
    result = given | {"metadata": added | given["metadata"]}
    if kind.plural == "reservations" and isinstance(given.get("spec"), dict):
        result["spec"] = {"allocateOnce": True, "ttl": "24h"} | given["spec"]
    if kind.custom:
        changed = old is None or old.get("spec") != result.get("spec")
        result["metadata"]["generation"] = before.get("generation", 0) + changed
    return result


def _key(name: str, namespace: str) -> str:
    return f"{namespace}/{name}" if namespace else name


class _Decoded(Sequence[Json]):
    """Decodes pods as they are read: all of a large fleet's would not fit in memory."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Json: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Json]: ...
    def __getitem__(self, index: int | slice) -> Json | Sequence[Json]:
        if isinstance(index, slice):
            return _Decoded(self._entries[index])
        return self._entries[index].object
