"""What runs on one node, asked of the API server itself: a mirror may be behind, or skip a pod."""

import msgspec

from resolvers.kubernetes.client.paging import list_pages
from resolvers.kubernetes.client.protocol import Api
from resolvers.kubernetes.client.replies import decode_reply
from resolvers.kubernetes.kinds.pod import PODS, UNFINISHED
from resolvers.kubernetes.kinds.wire import Wire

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


async def workloads_on(api: Api, node_name: str) -> list[str]:
    """Its unfinished pods as namespace/name, without DaemonSet and static ones."""
    params = {"fieldSelector": f"spec.nodeName={node_name},{UNFINISHED}"}
    pods = [
        decode_reply(item, _Pod).metadata
        async for page in list_pages(api, PODS.path("v1"), params, "list pods")
        for item in page.items or ()
    ]
    return sorted(f"{pod.namespace}/{pod.name}" for pod in pods if not pod.belongs_to_its_node)
