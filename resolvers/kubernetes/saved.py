"""Reads saved `kubectl get -o json` or `-o yaml` output."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from resolvers.core.errors import SettingsError
from resolvers.kubernetes.documents import read_documents
from resolvers.kubernetes.kinds import KINDS

_HOW_TO_SAVE = "save it with `kubectl get nodes,pods -A -o json`"
# By the name of a kind, and then by API version, which is empty where the file gives none.
_Objects = dict[str, dict[str, list[bytes]]]


class SavedObjects(msgspec.Struct, frozen=True):
    # A kind is absent when no file mentions it, and empty when its list was saved empty.
    by_kind: _Objects
    # When the oldest file was written.
    saved_at: datetime


class _Envelope(msgspec.Struct, rename="camel"):
    kind: str | None = None
    api_version: str | None = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET


class _Type(NamedTuple):
    kind: str | None
    version: str


_NO_TYPE = _Type(None, "")
_decode = msgspec.json.Decoder(_Envelope | list[msgspec.Raw]).decode


def read_saved(paths: Iterable[Path]) -> SavedObjects:
    by_kind: _Objects = {}
    written = []
    for path in paths:
        if not (documents := read_documents(path)):
            raise SettingsError(f"{path} is empty; {_HOW_TO_SAVE}")
        for number, document in enumerate(documents, 1):
            place = f"{path}, document {number}" if len(documents) > 1 else str(path)
            _collect(document, place, _NO_TYPE, by_kind)
        written.append(path.stat().st_mtime)
    if by_kind and not by_kind.keys() & {kind.name for kind in KINDS}:
        found = ", ".join(sorted(by_kind))[:100]
        raise SettingsError(f"the files hold {found}, but no nodes or pods; {_HOW_TO_SAVE}")
    return SavedObjects(by_kind, datetime.fromtimestamp(min(written), UTC))


def _collect(document: bytes, place: str, of_list: _Type, by_kind: _Objects) -> None:
    envelope = _open(document, place)
    own = _type_of(envelope)
    kind, version = own.kind or of_list.kind, own.version or of_list.version
    if kind and not any(each.name == kind for each in KINDS):
        _refuse_misspelling(kind, place)
    if envelope.items is not msgspec.UNSET:
        _collect_items(envelope.items or [], place, own if own.kind else _NO_TYPE, by_kind)
    elif kind == "Status":
        raise SettingsError(f"{place}: holds an error from the API server, not objects")
    elif kind:
        by_kind.setdefault(kind, {}).setdefault(version, []).append(document)
    else:
        raise SettingsError(f"{place}: the object has no `kind`; {_HOW_TO_SAVE}")


def _collect_items(items: list[msgspec.Raw], place: str, listed: _Type, by_kind: _Objects) -> None:
    if listed.kind:
        by_kind.setdefault(listed.kind, {})
    for number, item in enumerate(items, 1):
        _collect(bytes(item), f"{place}, item {number}", listed, by_kind)


def _refuse_misspelling(kind: str, place: str) -> None:
    """Other kinds are ignored, which for `kind: node` would pass for a cluster without nodes."""
    letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).casefold()
    for known in (each.name for each in KINDS):
        if letters.removesuffix("s") == known.casefold():
            raise SettingsError(f"{place}: the kind {kind!r} should be spelled {known}")


def _open(document: bytes, place: str) -> _Envelope:
    try:
        value: _Envelope | list[msgspec.Raw] = _decode(document)
    except msgspec.DecodeError as error:
        raise SettingsError(f"{place}: not a Kubernetes object ({error}); {_HOW_TO_SAVE}") from None
    return _Envelope(items=value) if isinstance(value, list) else value


def _type_of(envelope: _Envelope) -> _Type:
    """Of the object, or of a list's items, which the API server sends without one."""
    kind = envelope.kind or ""
    if envelope.items is not msgspec.UNSET:
        kind = kind.removesuffix("List")
    group, _, version = (envelope.api_version or "").rpartition("/")
    # Other projects use our kinds' names too: Longhorn has a Node, and Azure a ManagedCluster.
    if version and any(each.name == kind and each.group != group for each in KINDS):
        kind = f"{kind}.{group}"
    return _Type(kind or None, version)
