"""A simulated Clusternet hub whose children a test can add, change and remove."""

from gateway.demo import objects
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.gateway import eventually


def child_id(name):
    return objects.stable_uid(name)


def token_of(name):
    return f"token-of-{name}"


class Hub(KubernetesSimulator):
    def __init__(self, folder, name="hub"):
        super().__init__([objects.node(f"{name}-1")], crds=["managedclusters"])
        self.name = name
        self._proxy_clients = set()
        self._kubeconfig = folder / f"{name}.kubeconfig"

    def join(self, name, nodes=1, crds=(), **report):
        """Its nodes are `<name>-1` and so on, with 8 GPUs each."""
        machines = [objects.node(f"{name}-{n}", gpus=8) for n in range(1, nodes + 1)]
        child = self.add_child(
            report.get("cluster_id", child_id(name)), token_of(name), machines, crds
        )
        self.report(name, **report)
        self.publish_token(name, child.token)
        return child

    def report(self, name, **report):
        self.put(objects.managed_cluster(name, namespace=f"clusternet-{name}", **report))

    def publish_token(self, name, token):
        namespace = f"clusternet-{name}"
        self.put(objects.secret("child-cluster-deployer", {"token": token}, namespace=namespace))

    def leave(self, name):
        self.delete("managedclusters", name, f"clusternet-{name}")

    @property
    def connections_to_children(self):
        return sum(each.client in self._proxy_clients for each in self._state.connections)

    def call_name(self, route, request):
        if "/sockets/" in request.url.path:
            self._proxy_clients.add(request.scope["client"])
        return super().call_name(route, request)

    def cluster(self, *tokens_for, **clusternet):
        """Its block of the settings. With no arguments it uses its Secrets."""
        tokens = {child_id(name): token_of(name) for name in tokens_for}
        defaults = {"read_children": True, "child_tokens": tokens, "use_hub_secrets": not tokens}
        return {
            "name": self.name,
            "kubernetes": {"kubeconfig": str(self.write_kubeconfig(self._kubeconfig))},
            "clusternet": defaults | clusternet,
        }


async def node_names(gateway, token=None):
    data = await gateway.data("{ clusterNodes { items { name } } }", token=token)
    return sorted(node["name"] for node in data["clusterNodes"]["items"])


async def shows_nodes(gateway, *names):
    async def check():
        assert await node_names(gateway) == sorted(names)

    await eventually(check)


async def source_of(gateway, scope, kind="kubernetes"):
    sources = (await gateway.data("{ sources { id state message } }"))["sources"]
    return next((each for each in sources if each["id"] == f"source:{scope}/{kind}"), None)


async def source_turns(gateway, scope, state, kind="kubernetes", saying=""):
    """Waits for that state, and returns its message."""

    async def check():
        source = await source_of(gateway, scope, kind)
        assert source and source["state"] == state and saying in (source["message"] or ""), source
        return source

    return (await eventually(check))["message"]
