"""A small simulated cluster, and the reservation and node mutations as calls to send to it."""

import asyncio
from collections import defaultdict, deque
from contextlib import asynccontextmanager

from gateway.demo import objects
from gateway.demo.faults import Fault, Frozen
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.gateway import running_gateway

ZONE = "topology.kubernetes.io/zone"
HELD = "reservation:prod/held"
TERMS = {"owners": [{"labels": "app=trainer"}]}

_RESERVATION = """{
  id name revision phase ttl expiresAt unschedulable requestedNode { name } requests { gpu }
}"""
_PLACEMENT = """{
  fits maxReplicas topologyValue assignments { node { name } replicas }
  rejections { reason subject nodeCount nearest { node { name } missing } }
}"""
_SHAPES = {
    "reservationCreate": ({"input": "ReservationCreateInput!"}, f"reservation {_RESERVATION}"),
    "reservationUpdate": (
        {"id": "ID!", "changes": "ReservationUpdateInput!"},
        f"reservation {_RESERVATION}",
    ),
    "reservationDelete": ({"id": "ID!"}, "deletedId"),
    "capacityReserve": (
        {"input": "CapacityReserveInput!"},
        f"reservations {_RESERVATION} placement {_PLACEMENT}",
    ),
    "nodeCordon": ({"id": "ID!"}, "node { id schedulable capacity { free { gpu } } }"),
}
_SHAPES["nodeUncordon"] = _SHAPES["nodeCordon"]


def create(name="new", requests=None, terms=None, **more):
    given = {
        "cluster": "prod",
        "name": name,
        "requests": {"gpus": 2} if requests is None else requests,
    }
    return "reservationCreate", {"input": given | {"terms": TERMS | (terms or {})} | more}


def update(id=HELD, **changes):
    return "reservationUpdate", {"id": id, "changes": changes}


def delete(id=HELD):
    return "reservationDelete", {"id": id}


def reserve(replicas=2, gpus=4, prefix="job", terms=None, cluster="prod", **placement):
    placement = {"replicas": replicas, "requests": {"gpus": gpus}} | placement
    given = {"cluster": cluster, "namePrefix": prefix, "placement": placement}
    return "capacityReserve", {"input": given | {"terms": TERMS | (terms or {})}}


def cordon(id="node:prod/a"):
    return "nodeCordon", {"id": id}


def uncordon(id="node:prod/off"):
    return "nodeUncordon", {"id": id}


# One of each, valid for `seeded()`.
EVERY_CALL = [create(), update(ttl="48h"), delete(), reserve(), cordon(), uncordon()]


def request_for(call, **options):
    name, arguments = call
    types, selection = _SHAPES[name]
    types = types | {"options": "WriteOptions"}
    declared = " ".join(f"${key}: {kind}" for key, kind in types.items())
    passed = " ".join(f"{key}: ${key}" for key in types)
    selection += " userErrors { code message field }"
    text = f"mutation({declared}) {{ {name}({passed}) {{ {selection} }} }}"
    return text, arguments | {"options": options}


async def send(gateway, call, token=None, **options):
    """The whole response."""
    return await gateway.query(*request_for(call, **options), token)


async def mutate(gateway, call, token=None, **options):
    """The payload."""
    return (await gateway.data(*request_for(call, **options), token))[call[0]]


async def succeed(gateway, call, token=None, **options):
    payload = await mutate(gateway, call, token, **options)
    assert payload["userErrors"] == []
    return payload


def refusals(payload):
    return [(each["code"], ".".join(each["field"] or ())) for each in payload["userErrors"]]


async def reservation_names(gateway):
    data = await gateway.data("{ reservations { items { name } } }")
    return [each["name"] for each in data["reservations"]["items"]]


def seeded():
    """`a` has 8 GPUs free and `b` 6; `off` is cordoned."""
    aligned = {"allocatePolicy": "Aligned"}
    return [
        objects.node("a", gpus=8, labels={ZONE: "one"}),
        objects.node("b", gpus=8, labels={ZONE: "two"}),
        objects.node("off", gpus=8, unschedulable=True),
        objects.reservation("held", gpus=2, node="b", phase="Available", spec=aligned),
    ]


class ScriptedKubernetes(KubernetesSimulator):
    """`script[call]` is used up in order: a fault, something to do first, or None for neither."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.script = defaultdict(deque)

    async def admit(self, call):
        usual = await super().admit(call)
        step = self.script[call].popleft() if self.script[call] else None
        if isinstance(step, Fault):
            return step
        if step and asyncio.iscoroutine(pending := step()):
            await pending
        return usual

    def hold_back(self, plural):
        """Mirrors hear nothing more of these."""
        self.fault = Frozen(only=f"watch {plural}")

    @property
    def writes(self):
        verbs = ("create", "patch", "update", "delete")
        return {call: count for call, count in self.calls.items() if call.startswith(verbs)}

    @property
    def names(self):
        return sorted(each["metadata"]["name"] for each in self.objects("reservations"))

    def state(self):
        return [list(self.objects(plural)) for plural in ("nodes", "reservations")]

    def template(self, name):
        return self.get("reservations", name)["spec"]["template"]["spec"]

    def settings(self, **more):
        cluster = {"name": "prod", "kubernetes": {"kubeconfig": str(self.kubeconfig)}}
        return {"writes": True, "clusters": [cluster], **more}

    def gateway(self, **more):
        return running_gateway(self.settings(**more))


@asynccontextmanager
async def scripted_cluster(folder, given=None, **options):
    async with ScriptedKubernetes(seeded() if given is None else given, **options) as cluster:
        cluster.kubeconfig = cluster.write_kubeconfig(folder / "kubeconfig")
        yield cluster
