"""Reads saved `kubectl get -o json` or `-o yaml` output."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from resolvers.core.errors import SettingsError
from resolvers.kubernetes.documents import read_documents

_HOW_TO_SAVE = "save it with `kubectl get nodes,pods -A -o json`"
# Other projects use these kind names too: Longhorn has a Node, and Azure a ManagedCluster.
_GROUPS = {
    "Node": "",
    "Pod": "",
    "Reservation": "scheduling.koordinator.sh",
    "ManagedCluster": "clusters.clusternet.io",
}


class SavedObjects(msgspec.Struct, frozen=True):
    # A kind is absent when no file mentions it, and empty when its list was saved empty.
    by_kind: dict[str, list[bytes]]
    # When the oldest file was written.
    saved_at: datetime


class _Envelope(msgspec.Struct, rename="camel"):
    kind: str | None = None
    api_version: str | None = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET


_decode = msgspec.json.Decoder(_Envelope | list[msgspec.Raw]).decode


def read_saved(paths: Iterable[Path]) -> SavedObjects:
    by_kind: dict[str, list[bytes]] = {}
    written = []
    for path in paths:
        if not (documents := read_documents(path)):
            raise SettingsError(f"{path} is empty; {_HOW_TO_SAVE}")
        for number, document in enumerate(documents, 1):
            place = f"{path}, document {number}" if len(documents) > 1 else str(path)
            _collect(document, place, None, by_kind)
        written.append(path.stat().st_mtime)
    if by_kind and not by_kind.keys() & _GROUPS.keys():
        found = ", ".join(sorted(by_kind))[:100]
        raise SettingsError(f"the files hold {found}, but no nodes or pods; {_HOW_TO_SAVE}")
    return SavedObjects(by_kind, datetime.fromtimestamp(min(written), UTC))


def _collect(
    document: bytes, place: str, listed_kind: str | None, by_kind: dict[str, list[bytes]]
) -> None:
    envelope = _open(document, place)
    kind = _kind(envelope) or listed_kind
    if kind and kind not in _GROUPS:
        _refuse_misspelling(kind, place)
    if envelope.items is not msgspec.UNSET:
        _collect_items(envelope.items or [], place, _kind(envelope), by_kind)
    elif kind == "Status":
        raise SettingsError(f"{place}: holds an error from the API server, not objects")
    elif kind:
        by_kind.setdefault(kind, []).append(document)
    else:
        raise SettingsError(f"{place}: the object has no `kind`; {_HOW_TO_SAVE}")


def _collect_items(
    items: list[msgspec.Raw], place: str, kind: str | None, by_kind: dict[str, list[bytes]]
) -> None:
    if kind:
        by_kind.setdefault(kind, [])
    for number, item in enumerate(items, 1):
        _collect(bytes(item), f"{place}, item {number}", kind, by_kind)


def _refuse_misspelling(kind: str, place: str) -> None:
    """Other kinds are ignored, which for `kind: node` would pass for a cluster without nodes."""
    letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).casefold()
    for known in _GROUPS:
        if letters.removesuffix("s") == known.casefold():
            raise SettingsError(f"{place}: the kind {kind!r} should be spelled {known}")


def _open(document: bytes, place: str) -> _Envelope:
    try:
        value: _Envelope | list[msgspec.Raw] = _decode(document)
    except msgspec.DecodeError as error:
        raise SettingsError(f"{place}: not a Kubernetes object ({error}); {_HOW_TO_SAVE}") from None
    return _Envelope(items=value) if isinstance(value, list) else value


def _kind(envelope: _Envelope) -> str | None:
    """The kind of the object, or of a list's items, which the API server sends without one."""
    kind = envelope.kind or ""
    if envelope.items is not msgspec.UNSET:
        kind = kind.removesuffix("List")
    group = (envelope.api_version or "").rpartition("/")[0]
    if envelope.api_version and _GROUPS.get(kind, group) != group:
        return f"{kind}.{group}"
    return kind or None
