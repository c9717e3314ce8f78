"""Alibaba's cluster-trace-gpu-v2023 (Weng et al., USENIX ATC 2023), against its known totals."""

import csv

from gateway.demo.objects import node
from tests.support.saved_fleet import saved_fleet
from tests.support.shared_data import shared_data

QUERY = """{
  capacity(groupBy: [GPU_MODEL]) { nodeCount overall { total { cpu memory gpu } }
    groups { gpuModel nodeCount capacity { total { gpu } } } }
  eight: clusterNodes(filter: {minFreeWholeGpus: 8}) { totalCount }
  placement(input: {requests: {gpus: 8, cpu: 88, memory: "327680Mi"}}) { options { maxReplicas } }
}"""


def trace_node(row):
    labels = {"nvidia.com/gpu.product": row["model"]} if row["model"] else {}
    cpu, memory = f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"
    return node(row["sn"], cpu=cpu, memory=memory, gpus=int(row["gpu"]), labels=labels)


async def test_the_empty_fleet():
    rows = csv.DictReader(
        shared_data("trace/openb_node_list_all_node.csv").read_text().splitlines()
    )
    async with saved_fleet(*map(trace_node, rows)) as gateway:
        data = await gateway.data(QUERY)
    report = data["capacity"]
    assert report["nodeCount"] == 1523
    assert report["overall"]["total"] == {"cpu": 125514, "memory": 641758308335616, "gpu": 6212}
    assert {
        g["gpuModel"]: (g["nodeCount"], g["capacity"]["total"]["gpu"]) for g in report["groups"]
    } == {
        "G2": (549, 4392),
        "T4": (404, 842),
        "G3": (39, 312),
        "P100": (134, 265),
        "V100M32": (30, 204),
        "V100M16": (55, 195),
        "A10": (2, 2),
        None: (310, 0),
    }
    assert data["eight"]["totalCount"] == 617
    assert data["placement"]["options"] == [{"maxReplicas": 609}]
