"""One stored version of one object. An entry never changes, so lists and watches can share it."""

from typing import Self

import msgspec
from msgspec import Struct

from gateway.demo.objects import Json


class Whole(Struct, frozen=True, gc=False):
    object: Json
    body: bytes

    @classmethod
    def of(cls, given: Json) -> Self:
        untyped = {key: value for key, value in given.items() if key not in ("kind", "apiVersion")}
        return cls(msgspec.json.decode(msgspec.json.encode(given)), msgspec.json.encode(untyped))

    @property
    def name(self) -> str:
        return str(self.object["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.object["metadata"].get("namespace", ""))

    @property
    def node(self) -> str:
        return str((self.object.get("spec") or {}).get("nodeName", ""))

    @property
    def phase(self) -> str:
        return str((self.object.get("status") or {}).get("phase", ""))

    @property
    def spec(self) -> Json:
        return self.object.get("spec") or {}

    def at(self, version: int) -> Self:
        metadata = self.object["metadata"] | {"resourceVersion": str(version)}
        return self.of(self.object | {"metadata": metadata})


class PodForm:
    """A pod's JSON with gaps for what tells its replicas apart.

    A real pod is several kilobytes, nearly all of it the same in every replica. Sharing that
    part keeps 150,000 of them in tens of megabytes.
    """

    def __init__(self, pod: Json) -> None:
        self.namespace: str = pod["metadata"]["namespace"]
        self.spec: Json = pod["spec"]
        own = ("name", "uid", "resourceVersion", "creationTimestamp", "annotations")
        gapped = {
            "metadata": pod["metadata"] | {key: f"<{key}>" for key in own},
            "spec": pod["spec"] | {"nodeName": "<nodeName>"},
            "status": pod["status"] | {"phase": "<phase>"},
        }
        text = msgspec.json.encode(gapped).replace(b"%", b"%%")
        text = text.replace(b'"<annotations>"', b"%(annotations)b")
        for gap in (*map(str.encode, own), b"nodeName", b"phase"):
            text = text.replace(b"<%b>" % gap, b"%%(%b)b" % gap)
        self.text = text


class Replica(Struct, frozen=True, gc=False):
    """A pod that is its form, filled in. The values must need no escaping in JSON."""

    form: PodForm
    name: str
    uid: str
    node: str
    created: str
    annotations: bytes = b"{}"
    phase: str = "Running"
    version: int = 0

    @property
    def namespace(self) -> str:
        return self.form.namespace

    @property
    def spec(self) -> Json:
        return self.form.spec

    @property
    def body(self) -> bytes:
        return self.form.text % {
            b"name": self.name.encode(),
            b"uid": self.uid.encode(),
            b"resourceVersion": b"%d" % self.version,
            b"creationTimestamp": self.created.encode(),
            b"annotations": self.annotations,
            b"nodeName": self.node.encode(),
            b"phase": self.phase.encode(),
        }

    @property
    def object(self) -> Json:
        return {"apiVersion": "v1", "kind": "Pod", **msgspec.json.decode(self.body)}

    def at(self, version: int) -> Self:
        return msgspec.structs.replace(self, version=version)


Entry = Whole | Replica
