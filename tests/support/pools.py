"""A cluster with a simulated pool backend, and the pool mutations as one-line calls."""

from contextlib import asynccontextmanager

from gateway.demo import objects
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.pools.simulator import PoolSimulator
from tests.support.demo import FEW_KINDS
from tests.support.gateway import running_gateway

GIB = 2**30
WRITE_CALLS = ("create", "update", "delete", "removeNode")
_ARGUMENT_TYPES = {"name": "String!", "nodes": "[ID!]!", "options": "WriteOptions"}


def gpu_node(name, cards=8, **options):
    """As HAMi registers it up to 2.7: each card has 10 slots and 80 GiB."""
    register = "".join(f"GPU-{name}-{i},10,81920,100,NVIDIA-A100,0,true:" for i in range(cards))
    defaults = {
        "gpus": cards * 10,
        "allocatable": {"memory": "250Gi"},
        "labels": {"gpu": "on"},
        "annotations": {"hami.io/node-nvidia-register": register},
    }
    return objects.node(name, **(defaults | options))


def node_ids(*names, cluster="prod"):
    return [f"node:{cluster}/{name}" for name in names]


class Site:
    """Nodes a to f may join pools, and `plain` may not."""

    def __init__(self, folder, name="prod", **backend_options):
        nodes = [gpu_node(node, ip=f"10.0.0.{i}") for i, node in enumerate("abcdef", 1)]
        self.name = name
        self.kubernetes = KubernetesSimulator([*nodes, objects.node("plain")], crds=FEW_KINDS)
        self.backend = PoolSimulator(self.kubernetes, **backend_options)
        self._kubeconfig = folder / f"{name}.kubeconfig"

    async def __aenter__(self):
        await self.kubernetes.start()
        await self.backend.start()
        self.kubernetes.write_kubeconfig(self._kubeconfig)
        return self

    async def __aexit__(self, *_):
        await self.backend.stop()
        await self.kubernetes.stop()

    def cluster(self, **pools):
        return {
            "name": self.name,
            "kubernetes": {"kubeconfig": str(self._kubeconfig)},
            "pools": {"url": self.backend.url, **pools},
        }

    def settings(self, **more):
        """Nothing expires unless `cache` says so, and a loaded machine misses no deadline."""
        cache = {"ttl": "1h", "timeout": "20s"} | more.pop("cache", {})
        return {"writes": True, "cache": cache, "clusters": [self.cluster()], **more}

    def gateway(self, **more):
        return running_gateway(self.settings(**more))

    def members(self, number):
        return self.backend.stored()[number][1]

    @property
    def writes(self):
        return {call: n for call in WRITE_CALLS if (n := self.backend.calls[call])}


@asynccontextmanager
async def site_with_pools(folder, **backend_options):
    async with Site(folder, **backend_options) as site:
        site.backend.add_pool("training", ["a", "b", "c"])
        site.backend.add_pool("serving", ["d"], pool_type=1)
        yield site


TRAINING, SERVING = "pool:prod/1", "pool:prod/2"
SEEDED = {1: ("training", ["a", "b", "c"]), 2: ("serving", ["d"])}


async def send(gateway, mutation, arguments):
    """The whole response."""
    declared = " ".join(f"${name}: {_ARGUMENT_TYPES.get(name, 'ID!')}" for name in arguments)
    passed = " ".join(f"{name}: ${name}" for name in arguments)
    result = "deletedId" if mutation == "poolDelete" else "pool { id name members { name } }"
    selection = f"{result} userErrors {{ code message field }}"
    return await gateway.query(
        f"mutation({declared}) {{ {mutation}({passed}) {{ {selection} }} }}", arguments
    )


async def mutate(gateway, mutation, arguments):
    response = await send(gateway, mutation, arguments)
    assert "errors" not in response, response["errors"]
    return response["data"][mutation]


async def add(gateway, pool, *names, **options):
    arguments = {"id": pool, "nodes": node_ids(*names), "options": options}
    return await mutate(gateway, "poolAddNodes", arguments)


def member_names(payload):
    assert payload["userErrors"] == []
    return [member["name"] for member in payload["pool"]["members"]]


def refusals(payload):
    return [(error["code"], error["field"]) for error in payload["userErrors"]]


def message(payload):
    return payload["userErrors"][0]["message"]


async def shown(gateway):
    """Each pool's name, with the names of its members."""
    data = await gateway.data("{ pools { items { name members { name } } } }")
    return {p["name"]: [m["name"] for m in p["members"]] for p in data["pools"]["items"]}


# One of each, valid for the seeded pools.
CREATE = ("poolCreate", {"cluster": "prod", "name": "new", "nodes": node_ids("e", "f")})
RENAME = ("poolRename", {"id": TRAINING, "name": "renamed"})
ADD = ("poolAddNodes", {"id": TRAINING, "nodes": node_ids("e")})
REMOVE = ("poolRemoveNodes", {"id": TRAINING, "nodes": node_ids("a", "b")})
MOVE = ("poolMoveNodes", {"from": TRAINING, "to": SERVING, "nodes": node_ids("a", "b")})
SET = ("poolSetNodes", {"id": TRAINING, "nodes": node_ids("c", "f")})
DELETE = ("poolDelete", {"id": TRAINING})
EVERY_MUTATION = [CREATE, RENAME, ADD, REMOVE, MOVE, SET, DELETE]


def changed(call, **arguments):
    return call[0], call[1] | arguments
