"""Random DRA objects that a real API server accepts. Each function takes a `random.Random`."""

from gateway.demo.devices import (
    ADDRESS,
    NVIDIA,
    allocated_claim,
    claim_template,
    device,
    device_class,
    nvidia_card,
    resource_claim,
    resource_slice,
    selectors,
)

MIG, NIC, LINK = "mig.nvidia.com", "dra.net", "link.example.com"
ROOT = "resource.kubernetes.io/pcieRoot"
_OWN = f"device.attributes['{NVIDIA}']"
_PRODUCTS = [("NVIDIA H100 80GB HBM3", "81559Mi"), ("NVIDIA A100-SXM4-40GB", "40Gi")]
_SELECTORS = [
    f"{_OWN}.productName.lowerAscii().matches('^.*h100.*$')",
    f"device.capacity['{NVIDIA}'].memory.compareTo(quantity('80G')) >= 0",
    f"device.capacity['{NVIDIA}'].memory.isLessThan(quantity('80Gi'))",
    f"{_OWN}.driverVersion.isGreaterThan(semver('550.0.0'))",
    f"cel.bind(g, {_OWN}, g.brand == 'Nvidia' && g.productName.contains('A100'))",
    f"{_OWN}.?absent.orValue('') == ''",
    f"['A100', 'B200'].exists(model, {_OWN}.productName.contains(model))",
]


def device_classes(extended_resource=None):
    """Every class that the claims here name."""
    extended = {"extendedResourceName": extended_resource} if extended_resource else {}
    return [
        device_class(**extended),
        device_class(MIG, kind="mig"),
        device_class(NIC, NIC, None),
        device_class(LINK, LINK, None),
    ]


def request(name, class_name=NVIDIA, count=1, *expressions, **fields):
    """A `count` of None asks for all."""
    amount = {"count": count} if count else {"allocationMode": "All"}
    chosen = {"selectors": selectors(*expressions)} if expressions else {}
    return {"name": name, "exactly": {"deviceClassName": class_name, **amount, **chosen, **fields}}


def first_available(name, *requests):
    return {"name": name, "firstAvailable": [{"name": r["name"], **r["exactly"]} for r in requests]}


def spec_of(*requests, match=None):
    constraints = {"constraints": [{"matchAttribute": match}]} if match else {}
    return {"devices": {"requests": list(requests), **constraints}}


def partitioned_card(node, index, sizes):
    """A card of 4 compute slices and a MIG device of each size, and their counter set."""

    def drawing(size):
        return [{"counterSet": f"card-{index}", "counters": {"slices": {"value": str(size)}}}]

    card = {"parentUUID": f"GPU-{node}-{index}", ADDRESS: f"0000:{0x10 + index:02x}:00.0"}
    parts = [
        device(
            f"gpu-{index}-mig-{n}",
            {"type": "mig", "profile": f"{size}g.{6 * size}gb", "productName": "NVIDIA A30"} | card,
            f"{6 * size}Gi",
            consumesCounters=drawing(size),
        )
        for n, size in enumerate(sizes)
    ]
    whole = nvidia_card(node, index, "NVIDIA A30", "24Gi", consumesCounters=drawing(4))
    return [whole, *parts], {"name": f"card-{index}", "counters": {"slices": {"value": "4"}}}


def shared_link(node, **policy):
    bandwidth = {"value": "10G"} | ({"requestPolicy": policy} if policy else {})
    link = device("link", {}, allowMultipleAllocations=True, capacity={"bandwidth": bandwidth})
    return resource_slice(node, [link], LINK)


def random_devices(chance, node):
    """A node's slices, and allocated claims on some of their devices."""
    if chance.random() < 0.15:
        return []
    objects = _partitions(chance, node) if chance.random() < 0.25 else _cards(chance, node)
    if chance.random() < 0.6:
        roots = [chance.randrange(4) for _ in range(chance.randint(1, 4))]
        nics = [device(f"nic-{n}", {ROOT: f"pci0000:{r:02x}"}) for n, r in enumerate(roots)]
        objects.append(resource_slice(node, nics, NIC))
    if chance.random() < 0.5:
        steps = {"default": "2G", "validRange": {"min": "2G", "step": "2G", "max": "6G"}}
        values = {"default": "5G", "validValues": ["2G", "5G"]}
        objects.append(shared_link(node, **chance.choice([{}, steps, values])))
    return objects


def _cards(chance, node):
    usual, cards = chance.choice(_PRODUCTS), []
    for index in range(chance.choice([2, 4, 8, 8])):
        product = usual if chance.random() < 0.8 else chance.choice(_PRODUCTS)
        taints = [{"key": "unhealthy", "effect": "NoSchedule"}] * (chance.random() < 0.08)
        cards.append(nvidia_card(node, index, *product, taints=taints))
    chance.shuffle(cards)
    parts = [cards] if chance.random() < 0.7 else [cards[:1], cards[1:]]
    pool = {"name": node, "generation": 2, "resourceSliceCount": len(parts)}
    objects = [resource_slice(node, each, part=n, pool=pool) for n, each in enumerate(parts)]
    if chance.random() < 0.1:
        objects.append(resource_slice(node, [nvidia_card(node, 9)], part=9))  # Outdated.
    taken = [each["name"] for each in cards if chance.random() < 0.15]
    return objects + ([allocated_claim(f"{node}-taken", node, taken)] if taken else [])


def _partitions(chance, node):
    devices, sets = [], []
    for index in range(chance.randint(1, 2)):
        sizes = chance.choice([[1, 1, 1, 1], [2, 2], [1, 1, 1, 1, 2, 2], [1, 2, 4]])
        forms, counters = partitioned_card(node, index, sizes)
        devices += forms
        sets.append(counters)
    chance.shuffle(devices)
    taken = [allocated_claim(f"{node}-taken", node, [devices[0]["name"]])]
    return [resource_slice(node, devices, sharedCounters=sets), *taken * (chance.random() < 0.3)]


def random_claim_spec(chance):
    def cards(name, counts=(1, 1, 2, 3, 4)):
        expressions = chance.sample(_SELECTORS, chance.choice([0, 0, 1]))
        tolerant = {"tolerations": [{"key": "unhealthy", "operator": "Exists"}]}
        fields = tolerant if chance.random() < 0.3 else {}
        return request(name, NVIDIA, chance.choice(counts), *expressions, **fields)

    profile = f"{_OWN}.profile == '{chance.choice(['1g.6gb', '2g.12gb'])}'"
    return chance.choice(
        [
            spec_of(cards("gpus")),
            spec_of(cards("gpus")),
            spec_of(cards("gpus", [None])),
            spec_of(cards("gpus", [2]), match=ROOT),
            spec_of(cards("gpus", [1, 2]), request("nic", NIC), match=chance.choice([ROOT, None])),
            spec_of(cards("some", [1, 2]), cards("more", [1])),
            spec_of(first_available("gpus", cards("many", [2, 4]), cards("few", [1]))),
            spec_of(request("part", MIG, chance.choice([1, 2]), *chance.choice([[], [profile]]))),
        ]
    )


def random_share_spec(chance):
    """Only a scheduler with consumable capacity allocates it."""
    share = {"capacity": {"requests": {"bandwidth": chance.choice(["1G", "3G", "7G"])}}}
    return spec_of(request("link", LINK, **chance.choice([share, share, {}])))


def random_claims(chance, name, namespace="default", random_spec=random_claim_spec):
    """Templates and claims to create, and the `resourceClaims` of a pod that uses them."""
    objects, entries = [], []
    for n in range(chance.choice([1, 1, 1, 2])):
        own, spec = f"{name}-{n}", random_spec(chance)
        if chance.random() < 0.15:
            objects.append(resource_claim(own, spec, namespace))
            entries.append({"name": f"claim-{n}", "resourceClaimName": own})
        else:
            objects.append(claim_template(own, spec, namespace))
            entries.append({"name": f"claim-{n}", "resourceClaimTemplateName": own})
    return objects, entries
