"""Our figures against those of a real API server and of kubectl."""

import csv
import json
import random
import re
from fractions import Fraction

from gateway.demo.objects import container, node, pod
from tests.support.one_cluster import gateway_over
from tests.support.shared_data import shared_data

GPU = "nvidia.com/gpu"
REQUESTED = "{ clusterNodes { items { name capacity { requested { cpu memory gpu } } } } }"
SCALES = {"": 1, "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000)}
SCALES |= {suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)}
SCALES |= {f"{suffix}i": 1024**power for power, suffix in enumerate("KMGTPE", 1)}


def canonical_value(text):
    """Reads only what Kubernetes prints, and shares no code with the gateway."""
    number, suffix = re.fullmatch(r"(\+?[\d.]+(?:[eE][-+]?\d+)?)([A-Za-z]*)", text).groups()
    return Fraction(number) * SCALES[suffix]


def described_requests(description):
    name = re.search(r"^Name: +(\S+)", description, re.MULTILINE)[1]
    table = description.partition("Allocated resources:")[2]
    amounts = dict(re.findall(r"^  (\S+) +(\d\S*)", table, re.MULTILINE))
    resources = {"cpu": "cpu", "memory": "memory", "gpu": GPU}
    return name, {key: float(canonical_value(amounts[of])) for key, of in resources.items()}


def random_pod(chance, name, node_name):
    """Without pod-level resources, which the scheduler counts and kubectl 1.34 does not."""

    def some_container(name, **options):
        cpu = chance.choice([None, "100m", "0.5", "1.5", "4", "333m"])
        memory = chance.choice([None, "1.5Gi", "129e6", "512M", "2052371Ki", "64Gi"])
        return container(name, cpu=cpu, memory=memory, gpus=chance.choice([0, 0, 1, 2]), **options)

    spec = {
        "containers": [some_container(f"main-{n}") for n in range(chance.randint(1, 3))],
        "initContainers": [
            some_container(f"init-{n}", sidecar=chance.random() < 0.5)
            for n in range(chance.randint(0, 3))
        ],
    }
    if chance.random() < 0.3:
        spec["overhead"] = {"cpu": "250m", "memory": "120Mi"}
    if chance.random() < 0.2:
        spec["containers"].append(container("limited") | {"resources": {"limits": {"cpu": "1"}}})
    phase = chance.choice(["Running", "Running", "Pending", "Succeeded", "Failed"])
    return pod(name, node=node_name, phase=phase, spec=spec)


async def test_requests_equal_kubectl_describe_node(api_server):
    chance, names = random.Random(2), [f"node-{n}" for n in range(6)]
    pods = [random_pod(chance, f"pod-{n}", chance.choice(names)) for n in range(60)]
    api_server.create(*(node(name, cpu=512, memory="8Ti", gpus=64) for name in names), *pods)
    descriptions = re.split(r"\n(?=Name:)", api_server.kubectl("describe", "nodes"))
    expected = dict(map(described_requests, descriptions))
    async with gateway_over(api_server.settings) as gateway:
        items = (await gateway.data(REQUESTED))["clusterNodes"]["items"]
    assert all(amounts["cpu"] > 0 for amounts in expected.values())
    assert {item["name"]: item["capacity"]["requested"] for item in items} == expected


async def test_quantities_mean_what_the_api_server_takes_them_for(api_server, tmp_path):
    chance = random.Random(3)
    numbers = ["1", "1.5", ".5", "2.", "+3", "007", "0.001", "12.345", "999", "1000", "1024"]
    suffixes = ["", "k", "M", "G", "Ki", "Mi", "Gi", "Ti", "e3", "E3", "e+2", "e0"]
    texts = [chance.choice(numbers) + suffix for suffix in suffixes * 4]
    texts += ["100m", "1500m", "2000u", "3000000n", "5e-3", "0", "0.9Gi"]
    nodes = [node(f"node-{n:02}", cpu=text) for n, text in enumerate(texts)]
    stored = [each["status"]["capacity"]["cpu"] for each in api_server.create(*nodes)]
    # From a file, so that the gateway sees each text as typed and not as the server rewrote it.
    (tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": nodes}))
    async with gateway_over({"files": [str(tmp_path / "nodes.json")]}) as gateway:
        data = await gateway.data("{ clusterNodes { items { capacity { total { cpu } } } } }")
    ours = [item["capacity"]["total"]["cpu"] for item in data["clusterNodes"]["items"]]
    assert stored != texts
    assert ours == [float(canonical_value(text)) for text in stored]


async def test_a_production_trace_gives_its_published_gpu_count(api_server):
    trace = shared_data("trace/openb_node_list_all_node.csv").read_text().splitlines()
    api_server.create(
        *(
            node(
                row["sn"],
                cpu=f"{row['cpu_milli']}m",
                memory=f"{row['memory_mib']}Mi",
                gpus=int(row["gpu"]),
            )
            for row in csv.DictReader(trace)
        )
    )
    query = "{ clusterNodes { totalCount } clusters { capacity { total { gpu } free { gpu } } } }"
    async with gateway_over(api_server.settings) as gateway:
        assert await gateway.data(query) == {
            "clusterNodes": {"totalCount": 1523},
            "clusters": [{"capacity": {"total": {"gpu": 6212}, "free": {"gpu": 6212}}}],
        }
