"""A cluster with a simulated cloud provider, and the node group mutations as one-line calls."""

from gateway.demo import objects
from gateway.demo.autoscaler.cloud import GroupOptions
from gateway.demo.autoscaler.simulator import AutoscalerSimulator
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.demo import FEW_KINDS
from tests.support.gateway import running_gateway
from tests.support.pools import node_ids

GPU, CPU, SPOT = "group:prod/gpu", "group:prod/cpu", "group:prod/spot"
WRITE_CALLS = ("NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes")
_A100 = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
_RESULT = """nodeGroup { targetSize instances { providerId state } }
  userErrors { code message field }"""
_RESIZE = f"""mutation($id: ID!, $size: Int!, $options: WriteOptions) {{
  payload: nodeGroupSetTargetSize(id: $id, size: $size, options: $options) {{ {_RESULT} }} }}"""
_DELETE = f"""mutation($id: ID!, $nodes: [ID!]!, $force: Boolean!, $options: WriteOptions) {{
  payload: nodeGroupDeleteNodes(id: $id, nodes: $nodes, force: $force, options: $options) {{
    {_RESULT} }} }}"""


def cloud_node(name, **options):
    return objects.node(name, provider_id=f"cloud://zone/{name}", **options)


class CloudSite:
    """`gpu` has g1 to g3, `cpu` has c1, `spot` is empty and out of stock; `metal` has no group."""

    def __init__(self, folder, name="prod", **provider_options):
        gpus = [cloud_node(f"g{i}", gpus=8, labels=_A100) for i in (1, 2, 3)]
        cpus = [cloud_node("c1")]
        self.name = name
        self.nodes = [*gpus, *cpus, objects.node("metal")]
        self.kubernetes = KubernetesSimulator(self.nodes, crds=FEW_KINDS)
        self.provider = AutoscalerSimulator(self.kubernetes, **provider_options)
        self.cloud = cloud = self.provider.cloud
        options = GroupOptions(0.4, 0.7, 1800, 90, 900)
        cloud.add_group("gpu", min_size=1, max_size=6, nodes=gpus, hourly_price=32, options=options)
        cloud.add_group("cpu", nodes=cpus)
        cloud.add_group("spot", stocked_out=True)
        self._kubeconfig = folder / f"{name}.kubeconfig"

    async def __aenter__(self):
        await self.kubernetes.start()
        await self.provider.start()
        self.kubernetes.write_kubeconfig(self._kubeconfig)
        return self

    async def __aexit__(self, *_):
        await self.provider.stop()
        await self.kubernetes.stop()
        assert "Cleanup" not in self.provider.calls

    def cluster(self, **autoscaler):
        return {
            "name": self.name,
            "kubernetes": {"kubeconfig": str(self._kubeconfig)},
            "autoscaler": {"address": self.provider.address, **autoscaler},
        }

    def gateway(self, autoscaler=None, **more):
        """Nothing expires unless `cache` says so, and a loaded machine misses no deadline."""
        cache = {"ttl": "1h", "timeout": "20s"} | more.pop("cache", {})
        clusters = [self.cluster(**autoscaler or {})]
        return running_gateway({"writes": True, "cache": cache, "clusters": clusters, **more})

    def answer(self, method, reply):
        """From now on the method returns this message, or raises this exception."""

        def respond(_):
            if isinstance(reply, Exception):
                raise reply
            return reply

        self.provider.methods[method] = respond

    def target(self, group="gpu"):
        return self.cloud.groups[group].target_size

    @property
    def writes(self):
        return {call: n for call in WRITE_CALLS if (n := self.provider.calls[call])}


def resizing(group, size, **options):
    return _RESIZE, {"id": group, "size": size, "options": options}


def deleting(group, *names, force=False, **options):
    return _DELETE, {"id": group, "nodes": node_ids(*names), "force": force, "options": options}


async def write(gateway, call):
    return (await gateway.data(*call))["payload"]


def target_of(payload):
    assert payload["userErrors"] == []
    return payload["nodeGroup"]["targetSize"]


async def group(gateway, selection, name="gpu"):
    query = f'{{ nodeGroup(id: "group:prod/{name}") {{ {selection} }} }}'
    return (await gateway.data(query))["nodeGroup"]


async def by_group(gateway, field, selection=""):
    data = await gateway.data(f"{{ nodeGroups {{ items {{ name {field} {selection} }} }} }}")
    return {each["name"]: each[field] for each in data["nodeGroups"]["items"]}


async def groups_by_node(gateway):
    data = await gateway.data("{ clusterNodes(first: 500) { items { name nodeGroup { name } } } }")
    return {n["name"]: (n["nodeGroup"] or {}).get("name") for n in data["clusterNodes"]["items"]}
