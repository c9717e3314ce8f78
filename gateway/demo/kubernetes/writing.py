"""Requests for one object, with the API server's checks on versions, uids and dry runs."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.demo.kubernetes.kinds import ApiFailure, ServedKind, bad_request
from gateway.demo.kubernetes.store import ObjectStore, completed
from gateway.demo.objects import Json

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_SET_BY_SERVER = ("uid", "creationTimestamp", "resourceVersion", "generation")
_POLICIES = ("Aligned", "Restricted")


@dataclass(frozen=True)
class ObjectRequest:
    store: ObjectStore
    kind: ServedKind
    namespace: str
    name: str
    status_only: bool
    dry_run: bool

    def get(self) -> Json:
        found = self.store.get(self.kind.plural, self.name, self.namespace)
        if found is None:
            message = f'{self.kind.qualified} "{self.name}" not found'
            raise ApiFailure(
                404, "NotFound", message, {"name": self.name, "kind": self.kind.plural}
            )
        return found

    def create(self, given: Json) -> Json:
        metadata = _without(_metadata(given), *_SET_BY_SERVER)
        if not metadata.get("name") and (prefix := metadata.get("generateName")):
            metadata["name"] = f"{prefix}{secrets.token_hex(3)[:5]}"
        new = self._checked(given | {"metadata": metadata})
        if self.store.get(self.kind.plural, metadata["name"], self.namespace):
            message = f'{self.kind.qualified} "{metadata["name"]}" already exists'
            raise ApiFailure(409, "AlreadyExists", message)
        if self.kind.custom:
            new = _without(new, "status")
        elif self.kind.plural == "pods":
            new["status"] = {"phase": "Pending"}
        return self._save(new, None)

    def update(self, given: Json) -> Json:
        old, metadata = self.get(), _metadata(given)
        if metadata.get("name") != self.name:
            raise bad_request("the name of the object does not match the name on the URL")
        if self.kind.custom and not metadata.get("resourceVersion"):
            problem = (
                "metadata.resourceVersion",
                "Invalid value",
                "must be specified for an update",
            )
            raise self._invalid(self.name, [problem])
        self._require(old, metadata)
        kept = {key: old["metadata"][key] for key in _SET_BY_SERVER if key in old["metadata"]}
        edited = self._checked(given | {"metadata": metadata | kept})
        rest, reporter = (old, edited) if self.status_only else (edited, old)
        status = {"status": reporter["status"]} if "status" in reporter else {}
        return self._save(_without(rest, "status") | status, old)

    def patch(self, changes: Json) -> Json:
        old = self.get()
        patched = _merged(old, changes)
        if _metadata(patched).get("uid", old["metadata"]["uid"]) != old["metadata"]["uid"]:
            raise self._invalid(
                self.name, [("metadata.uid", "Invalid value", "field is immutable")]
            )
        return self.update(patched)

    def delete(self, options: Json) -> Json:
        old = self.get()
        self._require(old, options.get("preconditions") or {})
        # With a body, the query string counts for nothing.
        if not (options.get("dryRun") if options else self.dry_run):
            self.store.delete(self.kind.plural, self.name, self.namespace)
        if self.kind.plural == "pods":
            return old
        details = {"name": self.name, "kind": self.kind.plural, "uid": old["metadata"]["uid"]}
        return {"kind": "Status", "apiVersion": "v1", "status": "Success", "details": details}

    def _save(self, new: Json, old: Json | None) -> Json:
        result = completed(self.kind, new, old)
        return result if self.dry_run or result == old else self.store.put(result)

    def _require(self, old: Json, expected: Json) -> None:
        for key, cause in (
            ("uid", "Precondition failed: the UID differs"),
            ("resourceVersion", "the object has been modified; apply your changes to the latest"),
        ):
            if expected.get(key) and expected[key] != old["metadata"][key]:
                subject = f'{self.kind.qualified} "{self.name}"'
                raise ApiFailure(
                    409, "Conflict", f"Operation cannot be fulfilled on {subject}: {cause}"
                )

    def _checked(self, given: Json) -> Json:
        name = str(given["metadata"].get("name", ""))
        problems = list(_name_problems(name))
        if self.kind.plural == "reservations":
            problems += _reservation_problems(given.get("spec") or {})
        if problems:
            raise self._invalid(name, problems)
        place = {"namespace": self.namespace} if self.namespace else {}
        typed = {"kind": self.kind.name, "apiVersion": self.kind.api_version}
        return given | typed | {"metadata": given["metadata"] | place}

    def _invalid(self, name: str, problems: list[tuple[str, str, str]]) -> ApiFailure:
        causes = [
            {
                "reason": _CAUSES[problem],
                "message": f"{problem}: {detail}" if detail else problem,
                "field": field,
            }
            for field, problem, detail in problems
        ]
        summary = ", ".join(f"{cause['field']}: {cause['message']}" for cause in causes)
        message = f'{self.kind.name} "{name}" is invalid: {summary}'
        return ApiFailure(422, "Invalid", message, {"name": name, "causes": causes})


_CAUSES = {
    "Invalid value": "FieldValueInvalid",
    "Required value": "FieldValueRequired",
    "Unsupported value": "FieldValueNotSupported",
}


def _name_problems(name: str) -> Iterator[tuple[str, str, str]]:
    if len(name) > 253 or not _NAME.fullmatch(name):
        yield "metadata.name", "Invalid value", "must be a lowercase RFC 1123 subdomain"


def _reservation_problems(spec: Json) -> Iterator[tuple[str, str, str]]:
    """As under the real CRD, neither the template nor the ttl is looked into."""
    for key in ("owners", "template"):
        if key not in spec:
            yield f"spec.{key}", "Required value", ""
    if spec.get("owners") == []:
        yield "spec.owners", "Invalid value", "should have at least 1 items"
    if spec.get("allocatePolicy", _POLICIES[0]) not in _POLICIES:
        yield "spec.allocatePolicy", "Unsupported value", f"supported: {', '.join(_POLICIES)}"


def _metadata(given: Json) -> Json:
    metadata = given.get("metadata", {})
    if not isinstance(metadata, dict):
        raise bad_request("metadata is not an object")
    return metadata


def _without(given: Json, *keys: str) -> Json:
    return {key: value for key, value in given.items() if key not in keys}


def _merged(old: Any, changes: Any) -> Any:
    """A JSON merge patch (RFC 7386)."""
    if not isinstance(changes, dict):
        return changes
    result = dict(old) if isinstance(old, dict) else {}
    for key, change in changes.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), change)
    return result
