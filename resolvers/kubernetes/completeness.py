"""Tells when saved objects are not all there: a YAML dump that is cut short, or one page of a list.

JSON that is cut short does not parse. YAML mostly does, so we go by what kubectl writes last.
"""

from typing import Any

import msgspec

from resolvers.core.errors import SettingsError

_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
_decode_top = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def check_yaml(document: bytes, place: str, *, is_last: bool, ends_in_newline: bool) -> None:
    if problem := _lacking(document, is_last, ends_in_newline):
        raise SettingsError(f"{place}: seems to be cut short, since {problem}")


def _lacking(document: bytes, is_last: bool, ends_in_newline: bool) -> str | None:
    if not document.startswith(b"{"):
        is_first_word = document.startswith(b'"') and b'"apiVersion'.startswith(document[:-1])
        return "it ends in its first line" if is_first_word else None
    top = _decode_top(document)
    if "apiVersion" not in top:  # kubectl begins with it.
        return None
    if "items" in top:
        kind = str(msgspec.json.decode(top.get("kind", b"null")))
        return None if "list" in kind.casefold() else "no `kind: List` follows its items"
    return _lacking_in_object(msgspec.json.decode(document), ends_in_newline) if is_last else None


def _lacking_in_object(given: dict[str, Any], ends_in_newline: bool) -> str | None:
    metadata = _mapping(given.get("metadata"))
    has_body = bool(given.keys() - {"apiVersion", "kind", "metadata"})
    if not has_body and not metadata.get("name"):
        return "it ends before the object's name"
    # An object that was written by hand may leave out anything.
    is_stored = "resourceVersion" in metadata if has_body else metadata.get("creationTimestamp")
    if not is_stored:
        return None
    status, kind = _mapping(given.get("status")), (given["apiVersion"], given.get("kind"))
    # The API server always writes these fields, and we read none after them.
    if kind == ("v1", "Node"):
        keys = list(_mapping(status.get("nodeInfo")))
        is_whole = "osImage" in (keys if ends_in_newline else keys[:-1])
    elif kind == ("v1", "Pod"):
        is_whole = status.get("phase") in _PHASES
        # The names of its claims come later, and then `startTime` once a kubelet has the pod.
        if _mapping(given.get("spec")).get("resourceClaims") and "startTime" not in status:
            is_whole = status.get("phase") == "Pending" and "qosClass" in status and ends_in_newline
    else:
        return None if ends_in_newline else "its last line has no end; if it is whole, add one"
    return None if is_whole else "its status is incomplete; if you trimmed it, drop resourceVersion"


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class Pages:
    """Notes lists, and refuses one that says there is more, unless the rest was given too."""

    def __init__(self) -> None:
        # A list, and how many items it has from the start of some page on.
        self._given: set[tuple[object, int]] = set()
        self._needed: dict[tuple[object, int | None], str] = {}

    def add(self, kind: object, metadata: object, count: int, place: str) -> None:
        position = _mapping(metadata)
        identity = (kind, str(position.get("resourceVersion")))
        remaining = position.get("remainingItemCount")
        remaining = remaining if isinstance(remaining, int) and remaining > 0 else None
        if remaining or position.get("continue"):
            self._needed[identity, remaining] = place
        if count:
            self._given.add((identity, count + (remaining or 0)))

    def check(self) -> None:
        for needed, place in self._needed.items():
            if needed not in self._given:
                raise SettingsError(
                    f"{place}: is one page of a longer list (see its metadata.continue); "
                    "save the whole list with `kubectl get`, which reads every page"
                )
