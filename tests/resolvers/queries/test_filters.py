"""Each field of each filter."""

import pytest
import pytest_asyncio

from gateway.demo.objects import allocated_from, managed_cluster, node, pod, reservation
from tests.support.saved_fleet import hami_node_annotations, saved_fleet, with_uid

pytestmark = pytest.mark.asyncio(loop_scope="module")

ZONE, PRODUCT, CLASS = (
    "topology.kubernetes.io/zone",
    "nvidia.com/gpu.product",
    "fleetgraph/resource-class",
)
USED = with_uid(
    reservation("used", cpu=1, node="h100", phase="Available", labels={CLASS: "database"})
)
EAST = [
    node(
        "h100",
        gpus=8,
        ip="10.0.0.1",
        labels={
            ZONE: "a",
            PRODUCT: "NVIDIA-H100-PCIe",
            "nvidia.com/gpu.memory": "81559",
            "rack": "7",
        },
    ),
    node(
        "shared",
        gpus=20,
        ip="10.0.0.2",
        labels={ZONE: "b", "rack": "12"},
        annotations=hami_node_annotations(2, memory=40960),
    ),
    node("Cordoned", ip="10.0.0.3", unschedulable=True),
    pod(
        "train",
        namespace="ml",
        node="h100",
        gpus=4,
        cpu=30,
        memory="200Gi",
        labels={"app": "train"},
        annotations=allocated_from(USED),
    ),
    pod("waiting", namespace="ml", gpus=1),
    pod("web", node="shared", cpu=1),
    USED,
    reservation("idle", cpu=1, node="shared", phase="Available", spec={"ttl": "0s"}),
    reservation("pinned", cpu=1, node="h100", spec={"expires": "2030-01-01T00:00:00Z"}),
    managed_cluster(
        "Tokyo", cluster_id="1", sync_mode="Push", heartbeat_seconds=9999, labels={"site": "jp"}
    ),
    managed_cluster("lima", cluster_id="22", ready=False),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway():
    async with saved_fleet(
        east=EAST, west=[node("down", ip="10.1.0.1", ready=False), pod("far")]
    ) as running:
        yield running


CASES = {
    "clusterNodes": [
        ("", "Cordoned h100 shared down"),
        ('ready: null, labels: "", search: " ", excludeIds: []', "Cordoned h100 shared down"),
        ('ids: ["node:west/down", "node:west/h100"]', "down"),
        ("ids: []", ""),
        ('excludeIds: ["node:east/h100", "node:east/down"]', "Cordoned shared down"),
        ('zones: ["a", "b"]', "h100 shared"),
        ('clusters: ["west", "nowhere"]', "down"),
        ('search: "cORD"', "Cordoned"),
        ('search: "10.1."', "down"),
        ('labels: "rack"', "h100 shared"),
        ('labels: "!rack"', "Cordoned down"),
        ('labels: "rack>9"', "shared"),
        ('labels: "rack != 7, rack notin (12)"', "Cordoned down"),
        ("ready: false", "down"),
        ("schedulable: false", "Cordoned"),
        ("inAnyPool: true", ""),
        ("inAnyPool: false, hasGpu: false", "Cordoned down"),
        ('pools: ["pool:east/1"]', ""),
        ('nodeGroups: ["group:east/g"]', ""),
        ('gpuModels: ["a100", "nvidia-h100-pcie"]', "h100 shared"),
        ('gpuModels: ["H10", ""]', ""),
        ("gpuSharing: [HAMI]", "shared"),
        ("gpuSharing: [NONE]", "h100"),
        ('minGpuMemory: "40Gi"', "h100 shared"),
        ('minGpuMemory: "41Gi"', "h100"),
        ("minFreeWholeGpus: 3", "h100"),
        ("minFreeCpu: 2.001", "shared"),
        ('minFreeMemory: "56Gi"', "h100 shared"),
        ('hasGpu: true, zones: "b"', "shared"),
    ],
    "pods": [
        ('clusters: ["west"]', "far"),
        ('nodes: ["node:east/h100", "node:west/shared"]', "train"),
        ('namespaces: ["ml"]', "train waiting"),
        ('labels: "app=train"', "train"),
        ("bound: false", "waiting far"),
        ("requestsGpu: true, bound: true", "train"),
        ("nodes: []", ""),
    ],
    "reservations": [
        ('clusters: ["west"]', ""),
        ('nodes: ["node:east/h100"]', "pinned used"),
        ("nodes: []", ""),
        ("phases: [PENDING]", "pinned"),
        ("resourceClasses: [DATABASE]", "used"),
        (f'labels: "!{CLASS}"', "idle pinned"),
        ('expiresBefore: "2030-01-01T09:00:01+09:00"', "pinned"),
        ('expiresBefore: "2030-01-01T09:00:00+09:00"', ""),
        ("idle: true", "idle"),
        ("idle: false", "pinned used"),
    ],
    "managedClusters": [
        ('search: "TOK"', "Tokyo"),
        ('search: "22"', "lima"),
        ('labels: "site=jp"', "Tokyo"),
        ("ready: false", "lima"),
        ("syncModes: [PUSH, PULL]", "Tokyo"),
    ],
}


@pytest.mark.parametrize(
    ("field", "wanted", "names"),
    [(field, *case) for field, cases in CASES.items() for case in cases],
)
async def test_a_filter_gives_what_matches(gateway, field, wanted, names):
    data = await gateway.data(
        f"{{ {field}(filter: {{{wanted}}}) {{ totalCount items {{ name }} }} }}"
    )
    assert [each["name"] for each in data[field]["items"]] == names.split()
    assert data[field]["totalCount"] == len(names.split())


async def test_a_nested_list_keeps_to_its_parent_and_to_its_filter(gateway):
    query = """{ clusters {
      ready: nodes(filter: {ready: true}, first: 1) { totalCount items { name } }
      west: nodes(filter: {clusters: ["west"]}) { totalCount } } }"""
    assert (await gateway.data(query))["clusters"] == [
        {"ready": {"totalCount": 3, "items": [{"name": "Cordoned"}]}, "west": {"totalCount": 0}},
        {"ready": {"totalCount": 0, "items": []}, "west": {"totalCount": 1}},
    ]


async def test_what_does_not_exist_or_is_not_configured_is_null_or_empty_with_no_error(gateway):
    query = """{ cluster(id: "x") { id } clusterNode(id: "node:x/h100") { id }
      pool(id: "pool:east/1") { id }
      nodeGroup(id: "group:east/g") { id } reservation(id: "reservation:east/x") { id }
      managedCluster(id: "managed:west/1") { id } bacalhauNode(id: "bacalhau:x/y") { id } }"""
    assert set((await gateway.data(query)).values()) == {None}
    lists = await gateway.data(
        "{ pools { totalCount } nodeGroups { totalCount } bacalhauNodes { totalCount } }"
    )
    assert list(lists.values()) == [{"totalCount": 0}] * 3
    links = """pools { id } availableNodes { name } nodeGroups { id } autoscaler { gpuLabel }
      kubeblocks { name }"""
    cluster = (await gateway.data(f'{{ cluster(id: "east") {{ {links} }} }}'))["cluster"]
    assert set(cluster.values()) == {None}
