"""Discovery and paged lists."""

import uuid
from collections.abc import Mapping

import msgspec

from gateway.demo.kubernetes.entries import Entry
from gateway.demo.kubernetes.kinds import ApiFailure, ServedKind, bad_request, no_such_path
from gateway.demo.kubernetes.store import ObjectStore
from gateway.demo.kubernetes.target import parse_filter, whole_number
from gateway.demo.objects import KUBERNETES_VERSION, Json

_OPEN_LISTS_KEPT = 64
_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]


def discover(store: ObjectStore, api_version: str) -> Json:
    if not api_version:
        major, minor, _ = KUBERNETES_VERSION.removeprefix("v").split(".")
        return {"major": major, "minor": minor, "gitVersion": KUBERNETES_VERSION}
    if api_version == "/apis":
        return _groups(store)
    resources = [
        {"name": plural, "kind": kind.name, "namespaced": kind.namespaced, "verbs": _VERBS}
        for plural, kind in store.kinds.items()
        if kind.api_version == api_version and store.serves(kind)
    ]
    if not resources:
        raise no_such_path()
    return {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}


def _groups(store: ObjectStore) -> Json:
    served = {
        kind.api_version for kind in store.kinds.values() if kind.custom and store.serves(kind)
    }
    groups: dict[str, list[Json]] = {}
    for api_version in sorted(served):
        group, _, version = api_version.partition("/")
        groups.setdefault(group, []).append({"groupVersion": api_version, "version": version})
    listed = [{"name": n, "versions": v, "preferredVersion": v[0]} for n, v in groups.items()]
    return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}


def list_page(
    store: ObjectStore, kind: ServedKind, namespace: str, query: Mapping[str, str]
) -> bytes:
    wanted = parse_filter(kind, namespace, query)
    limit = whole_number(query, "limit")
    list_id, position, version, entries = _place(store, kind, query)
    page: list[bytes] = []
    while position < len(entries) and (not limit or len(page) < limit):
        if wanted(entry := entries[position]):
            page.append(kind.typed(entry.body) if kind.custom else entry.body)
        position += 1
    metadata = {"resourceVersion": str(version)}
    if position < len(entries):
        metadata["continue"] = f"{list_id}-{position}"
        _keep_open(store, list_id, version, entries)
    head = {"kind": f"{kind.name}List", "apiVersion": kind.api_version, "metadata": metadata}
    return b'%b,"items":[%b]}' % (msgspec.json.encode(head)[:-1], b",".join(page))


def _place(
    store: ObjectStore, kind: ServedKind, query: Mapping[str, str]
) -> tuple[str, int, int, list[Entry]]:
    """Every page of one list shows the objects as they were at its first."""
    asked = whole_number(query, "resourceVersion")
    if not (token := query.get("continue")):
        if asked > store.version:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            message = f"Timeout: Too large resource version: {asked}, current: {store.version}"
            raise ApiFailure(504, "Timeout", message, {"causes": [cause]})
        entries = store.collections[kind.plural].entries
        return uuid.uuid4().hex, 0, store.version, [entries[key] for key in sorted(entries)]
    list_id, _, position = token.partition("-")
    if asked:
        raise bad_request("specifying resource version is not allowed when using continue")
    if not position.isdecimal():
        raise bad_request("continue key is not valid")
    if list_id not in store.open_lists:
        raise ApiFailure(410, "Expired", "The provided continue parameter is too old; list again.")
    return list_id, int(position), *store.open_lists[list_id]


def _keep_open(store: ObjectStore, list_id: str, version: int, entries: list[Entry]) -> None:
    store.open_lists.pop(list_id, None)
    store.open_lists[list_id] = version, entries
    if len(store.open_lists) > _OPEN_LISTS_KEPT:
        del store.open_lists[next(iter(store.open_lists))]
