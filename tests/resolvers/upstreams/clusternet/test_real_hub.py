"""A real hub and a real child, with the permissions that docs/kubernetes.md lists and no more."""

import asyncio
import re

from gateway.demo import objects
from tests.support.gateway import ROOT, eventually, running_gateway
from tests.support.hubs import child_id, shows_nodes, source_turns
from tests.support.socket_proxy import SocketProxy

EDGE = child_id("edge")
NAMESPACE = "clusternet-edge"


def account_token(server, name, manifest):
    server.kubectl("apply", "-f", "-", stdin=manifest)
    return server.kubectl("create", "token", name, "-n", "kube-system").strip()


def documented_child_role():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    [manifest] = [block for block in blocks if "kind: ServiceAccount" in block]
    return manifest


HUB_ROLES = """
apiVersion: v1
kind: ServiceAccount
metadata: {name: hub-reader, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hub-reader}
rules:
  - apiGroups: ["*"]
    resources: [nodes, pods, reservations, managedclusters]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [users], resourceNames: [clusternet], verbs: [impersonate]}
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/clusternet-token]
    verbs: [impersonate]
  - {apiGroups: [""], resources: [secrets], resourceNames: [child-cluster-deployer], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hub-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hub-reader}
subjects: [{kind: ServiceAccount, name: hub-reader, namespace: kube-system}]
"""
PROXY_ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: socket-proxy}
rules: [{apiGroups: [proxies.clusternet.io], resources: [sockets/proxy], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: socket-proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: socket-proxy}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: clusternet}]
"""


async def test_a_child_comes_changes_and_goes(api_server, start_api_server, tmp_path, caplog):
    hub, child, call = api_server, start_api_server(crds=False), asyncio.to_thread
    hub_token = account_token(hub, "hub-reader", HUB_ROLES)
    token = account_token(child, "fleetgraph", documented_child_role())
    first, second = objects.node("edge-1", gpus=8), objects.node("edge-2", gpus=4)
    child.create(first)
    hub.create(
        objects.node("hub-1"),
        objects.secret("child-cluster-deployer", {"token": token}, namespace=NAMESPACE),
    )
    managed = objects.managed_cluster("edge", namespace=NAMESPACE)

    async with SocketProxy(hub, child, EDGE, watch_seconds=0.6) as proxy:
        kubeconfig = hub.write_kubeconfig(tmp_path / "hub", {"token": hub_token}, server=proxy.url)
        cluster = {
            "name": "hub",
            "kubernetes": {"kubeconfig": str(kubeconfig)},
            "clusternet": {"read_children": True, "use_hub_secrets": True},
        }
        async with running_gateway({"clusters": [cluster]}) as gateway:
            await shows_nodes(gateway, "hub-1")

            await call(hub.create, managed)
            await source_turns(gateway, EDGE, "UNAVAILABLE", saying='"sockets/proxy"')
            await call(hub.kubectl, "apply", "-f", "-", stdin=PROXY_ROLE)
            await shows_nodes(gateway, "edge-1", "hub-1")
            await source_turns(gateway, EDGE, "FRESH")

            await eventually(lambda: proxy.cuts >= 2)
            await call(child.create, second, objects.pod("job", node="edge-2", gpus=3))
            await call(child.delete, first)
            await shows_nodes(gateway, "edge-2", "hub-1")

            async def counts_the_pod():
                text = "query($id: ID!) { cluster(id: $id) { name capacity { free { gpu } } } }"
                assert await gateway.query(text, {"id": EDGE}) == {
                    "data": {"cluster": {"name": "edge", "capacity": {"free": {"gpu": 1}}}}
                }

            await eventually(counts_the_pod)

            await call(hub.delete, managed)
            await shows_nodes(gateway, "hub-1")
            assert await gateway.data("{ clusters { id } }") == {"clusters": [{"id": "hub"}]}
    assert proxy.violations == []
    assert token not in caplog.text
