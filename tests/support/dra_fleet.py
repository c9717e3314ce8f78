"""Random DRA nodes, and pods that claim their devices, for the real scheduler to allocate."""

from gateway.demo.devices import (
    ADDRESS,
    NVIDIA,
    allocated_claim,
    claim_spec,
    claim_template,
    device,
    device_class,
    from_template,
    nvidia_card,
    resource_claim,
    resource_slice,
    selectors,
    using,
)
from gateway.demo.objects import GPU, node, pod

NAMESPACE = "dra-judge"
CHANNELS = "compute-domain.nvidia.com"
SHARE_GIBIBYTES, CARD_GIBIBYTES = 10, 80
# Compute slices, memory slices, and the memory slices that each can start at.
_PROFILES = {
    "1g.10gb": (1, 1, range(7)),
    "1g.20gb": (1, 2, (0, 2, 4, 6)),
    "2g.20gb": (2, 2, (0, 2, 4)),
    "3g.40gb": (3, 4, (0, 4)),
    "4g.40gb": (4, 4, (0,)),
}
_STATIC_LAYOUTS = (["3g.40gb"] * 2, ["4g.40gb", "2g.20gb", "1g.10gb"], ["1g.20gb"] * 4)


def classes():
    return [
        device_class(extendedResourceName=GPU),
        device_class("mig", kind="mig"),
        device_class(CHANNELS, CHANNELS, "channel"),
    ]


def where(attribute, value):
    return f"device.attributes['{NVIDIA}'].{attribute} == '{value}'"


def share_of(gibibytes):
    return {
        "capacity": {"requests": {"memory": f"{gibibytes}Gi"}},
        "selectors": selectors("device.allowMultipleAllocations"),
    }


def waiting_pod(name, node_name, role, spec=None, gpus=0):
    spec = {"nodeSelector": {"kubernetes.io/hostname": node_name}} | (spec or {})
    made = pod(name, namespace=NAMESPACE, gpus=gpus, labels={"role": role}, spec=spec)
    del made["status"]
    return made


def _slices_of_card(compute, size, start):
    amounts = {"compute": compute} | {f"slice-{n}": 1 for n in range(start, start + size)}
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


class DraNode:
    """`objects` are created first, then `outdated`, then `work`."""

    def __init__(self, chance, name):
        self.name, self._chance = name, chance
        # The part of a card that each device is.
        self.sizes = {}
        self._plain, self._kinds = [], []
        self.card_count = chance.randint(2, 5)
        cards = [self._card(index) for index in range(self.card_count)]
        pool = {"name": name, "generation": 2, "resourceSliceCount": len(cards)}
        self.objects = [
            node(name),
            resource_slice(name, [device("channel-0", {"type": "channel"})], CHANNELS),
            *(resource_slice(name, part=n, pool=pool, **card) for n, card in enumerate(cards)),
        ]
        if self._plain and chance.random() < 0.4:
            held = self._plain[:1]
            self.objects.append(allocated_claim(f"{name}-left", name, held, namespace=NAMESPACE))
        old = resource_slice(name, [nvidia_card(name, n) for n in range(8)], part=99)
        self.outdated = [old] * (chance.random() < 0.5)
        self.work = [each for n in range(chance.randint(1, 4)) for each in self._job(f"{name}-{n}")]

    def _card(self, index):
        kind = self._chance.choice(["plain"] * 3 + ["tainted", "shared", "static", "dynamic"])
        self._kinds.append(kind)
        card = nvidia_card(self.name, index, memory=f"{CARD_GIBIBYTES}Gi")
        self.sizes[card["name"]] = 1
        match kind:
            case "plain":
                self._plain.append(card["name"])
            case "tainted":
                card["taints"] = [{"key": "xid", "effect": "NoSchedule"}]
            case "shared":
                card["allowMultipleAllocations"] = True
            case "static":
                layout = self._chance.choice(_STATIC_LAYOUTS)
                return {"devices": [self._mig(index, p, n, kind) for n, p in enumerate(layout)]}
            case "dynamic":
                return self._dynamic(index, card)
        # The twin also keeps a request for two devices from crashing the scheduler.
        twin = {"type": "vfio", "uuid": f"invented-{index}", ADDRESS: card["attributes"][ADDRESS]}
        return {"devices": [card, device(f"gpu-vfio-{index}", twin)]}

    def _mig(self, index, profile, start, mode):
        name = f"gpu-{index}-{profile.replace('.', '')}-{start}"
        self.sizes[name] = _PROFILES[profile][0] / 7
        attributes = {"type": "mig", "profile": profile, "productName": "NVIDIA H100 80GB HBM3"}
        return device(name, attributes | {"parentUUID": f"GPU-{self.name}-{index}", "mode": mode})

    def _dynamic(self, index, card):
        def drawing(*place):
            drawn = {"counterSet": f"card-{index}", "counters": _slices_of_card(*place)}
            return {"consumesCounters": [drawn]}

        devices = [card | drawing(7, 8, 0)] + [
            self._mig(index, profile, start, "dynamic") | drawing(compute, size, start)
            for profile, (compute, size, starts) in _PROFILES.items()
            for start in starts
        ]
        self._chance.shuffle(devices)
        counters = {"name": f"card-{index}", "counters": _slices_of_card(7, 8, 0)}
        return {"devices": devices, "sharedCounters": [counters]}

    def _job(self, name):
        chance = self._chance
        form = chance.choice(["own", "own", "template", "template", "shared", "extended"])
        if form == "extended":
            return [waiting_pod(name, self.name, "work", gpus=chance.choice([1, 1, 2]))]
        spec = self._request()
        if form == "template":
            claim, use = claim_template(name, spec, NAMESPACE), from_template(name)
        else:
            claim, use = resource_claim(name, spec, NAMESPACE), using(name)
        replicas = range(1 if form == "own" else 2)
        return [claim, *(waiting_pod(f"{name}-{n}", self.name, "work", use) for n in replicas)]

    def _request(self):
        """Most often for a kind of card that the node has."""
        chance = self._chance
        match chance.choice([*self._kinds, "admin", "channel"]):
            case "tainted":
                return claim_spec(tolerations=[{"key": "xid", "operator": "Exists"}])
            case "shared":
                return claim_spec(**share_of(SHARE_GIBIBYTES * chance.randint(1, 5)))
            case "static":
                return claim_spec(1, "mig")
            case "dynamic":
                profile = where("profile", chance.choice(list(_PROFILES)))
                return claim_spec(chance.choice([1, 1, 2]), "mig", selectors=selectors(profile))
            case "admin":
                whole = selectors("!device.allowMultipleAllocations")
                return claim_spec(adminAccess=True, selectors=whole)
            case "channel":
                return claim_spec(1, CHANNELS)
        return claim_spec(chance.choice([1, 1, 2]))
