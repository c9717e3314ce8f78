"""A Kubernetes namespace."""

from msgspec import Struct

NAME_LABEL = "kubernetes.io/metadata.name"


class Namespace(Struct, frozen=True, gc=False):
    name: str
    labels: dict[str, str]
    terminating: bool = False
