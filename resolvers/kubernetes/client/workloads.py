"""What runs on one node, asked of the API server itself: a mirror may be behind, or skip a pod."""

import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.kinds.wire import Wire
from resolvers.kubernetes.mirror.reflector import Api

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_STATIC = "kubernetes.io/config.mirror"


class _Owner(Wire):
    kind: str = ""
    controller: bool | None = None


class _Annotations(Wire):
    static: str | None = msgspec.field(default=None, name=_STATIC)


class _Metadata(Wire):
    name: str
    namespace: str = "default"
    annotations: _Annotations | None = None
    owner_references: list[_Owner] | None = None

    @property
    def belongs_to_its_node(self) -> bool:
        controllers = {owner.kind for owner in self.owner_references or () if owner.controller}
        is_static = self.annotations is not None and self.annotations.static is not None
        return is_static or bool(controllers & {"DaemonSet", "Node"})


class _Pod(Wire):
    metadata: _Metadata


class _PodList(Wire):
    items: list[_Pod] | None


async def workloads_on(api: Api, node_name: str) -> list[str]:
    """Its unfinished pods as namespace/name, without DaemonSet and static ones."""
    params = {"fieldSelector": f"spec.nodeName={node_name},{_UNFINISHED}"}
    body = await api.request("GET", "/api/v1/pods", call="list pods", params=params)
    try:
        pods = [pod.metadata for pod in msgspec.json.decode(body, type=_PodList).items or ()]
    except (ValueError, RecursionError):
        raise UpstreamError("the answer is not a list of pods") from None
    return sorted(f"{pod.namespace}/{pod.name}" for pod in pods if not pod.belongs_to_its_node)
