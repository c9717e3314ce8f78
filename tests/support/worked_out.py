"""Answers worked out from raw Kubernetes objects, with none of the gateway's code."""

import json
import re
from collections import Counter, defaultdict
from fractions import Fraction

_UNITS = {"": 1, "m": Fraction(1, 1000), "k": 1000, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_UNITS["Ti"] = 2**40
_CONSUMES = "scheduling.koordinator.sh/reservation-allocated"
_REPLICAS = "cloud.google.com/gke-max-shared-clients-per-gpu"


def amounts(quantities):
    parsed = {name: re.fullmatch(r"([\d.]+)(\w*)", text) for name, text in quantities.items()}
    return Counter({name: Fraction(m[1]) * _UNITS[m[2]] for name, m in parsed.items()})


def requests(pod):
    [container] = pod["spec"]["containers"]
    return amounts(container.get("resources", {}).get("requests", {}) | {"pods": "1"})


def annotation(obj, key):
    return obj["metadata"].get("annotations", {}).get(key, "")


class WorkedOut:
    """One cluster. `objects` gives the objects of a plural."""

    def __init__(self, objects):
        self.nodes = {node["metadata"]["name"]: node for node in objects("nodes")}
        self.pods, self.reservations = defaultdict(list), defaultdict(list)
        for pod in objects("pods"):
            self.pods[pod["spec"].get("nodeName")].append(pod)
        for each in sorted(objects("reservations"), key=lambda each: each["metadata"]["name"]):
            self.reservations[each["status"].get("nodeName")].append(each)

    def ready(self, name):
        conditions = self.nodes[name]["status"]["conditions"]
        return ("Ready", "True") in [(each["type"], each["status"]) for each in conditions]

    def available(self, reservation):
        status, uid = reservation["status"], reservation["metadata"]["uid"]
        if status["phase"] not in ("Available", "Waiting"):
            return Counter()
        users = [pod for pod in self.pods[status["nodeName"]] if uid in annotation(pod, _CONSUMES)]
        return amounts(status["allocatable"]) - sum(map(requests, users), Counter())

    def left(self, name):
        """Of each allocatable resource. Negative where the node is overcommitted."""
        left = amounts(self.nodes[name]["status"]["allocatable"])
        for taken in [
            *map(requests, self.pods[name]),
            *map(self.available, self.reservations[name]),
        ]:
            left.subtract({resource: taken[resource] for resource in left})
        return left

    def cards(self, name):
        """A HAMi node's cards: id, MiB and health."""
        text = annotation(self.nodes[name], "hami.io/node-nvidia-register")
        if text.startswith("["):
            return [(c["id"], c["devmem"], c.get("health", False)) for c in json.loads(text)]
        rows = [record.split(",") for record in text.split(":") if record]
        return [(row[0], int(row[2]), row[6] == "true") for row in rows]

    def left_of_cards(self, name):
        """The fraction of each healthy HAMi card. A share of any other card is an error."""
        used = {card: [0, 0] for card, _, healthy in self.cards(name) if healthy}
        sizes = {card: size for card, size, _ in self.cards(name)}
        for pod in self.pods[name]:
            text = annotation(pod, "hami.io/vgpu-devices-allocated")
            for card, memory, cores in re.findall(r"([^,:;]+),NVIDIA,(\d+),(\d+)", text):
                used[card][0] += Fraction(int(memory), sizes[card])
                used[card][1] += Fraction(int(cores), 100)
        return [1 - max(parts) for parts in used.values()]

    def free(self, name):
        if not self.ready(name) or self.nodes[name]["spec"].get("unschedulable"):
            return {"cpu": 0, "memory": 0, "gpu": 0}
        left = self.left(name)
        gpu = sum(self.left_of_cards(name)) if self.cards(name) else self._plain_gpus(name, left)
        return {"cpu": float(left["cpu"]), "memory": int(left["memory"]), "gpu": float(gpu)}

    def _plain_gpus(self, name, left):
        replicas = int(self.nodes[name]["metadata"]["labels"].get(_REPLICAS, 1))
        sevenths = left["nvidia.com/mig-1g.10gb"] + 3 * left["nvidia.com/mig-3g.40gb"]
        return Fraction(left["nvidia.com/gpu"], replicas) + left["amd.com/gpu"] + sevenths / 7
