"""Ready nodes that report a fault, or are about to go."""

import pytest

from gateway.demo.objects import condition, node, pod, taint
from tests.support.counted import counted, placed
from tests.support.saved_fleet import saved_fleet

FAULT, LEAVING = "GPU_FAULT_REPORTED", "GPUS_ON_LEAVING_NODE"


def reporting(kind, status, **shape):
    made = node("n", gpus=8, **shape)
    made["status"]["conditions"].append(condition(kind, status, "Checked", "Xid 79."))
    return made


SIGNALS = {
    "AcceleratedHardwareReady=False (Xid 79)": (
        reporting("AcceleratedHardwareReady", False),
        FAULT,
    ),
    "GPUMissing=True": (reporting("GPUMissing", True), FAULT),
    "UnhealthyNvidiaDevicePlugin=True": (reporting("UnhealthyNvidiaDevicePlugin", True), FAULT),
    "GpuMemWatch=True": (reporting("GpuMemWatch", True), FAULT),
    "state=failed": (node("n", gpus=8, labels={"nvidia.com/mig.config.state": "failed"}), FAULT),
    **{
        key: (node("n", gpus=8, taints=[taint(key)]), LEAVING)
        for key in ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
    },
}


@pytest.mark.parametrize("signal", SIGNALS)
async def test_each_signal_is_a_finding_and_puts_its_node_last(signal):
    machine, kind = SIGNALS[signal]
    objects = machine, pod("p", node="n", gpus=7), node("sound", gpus=8)
    found = await counted(*objects)
    assert (found.findings, found.cards()) == ([(kind, 8)], (8, 7, 1, 1))
    assert signal in found.messages
    option = await placed(objects, requests={"gpus": 1}, replicas=9, tolerations=[{}])
    assert [each["node"]["name"] for each in option["assignments"]] == ["sound", "n"]


@pytest.mark.parametrize(
    "machine",
    [
        reporting("AcceleratedHardwareReady", True),
        reporting("XIDErrors", False),
        reporting("GpuDriverInstalled", True),
        node("n", gpus=8, taints=[taint("nvidia.com/gpu")]),
        node("n", taints=[taint("karpenter.sh/disrupted")]),
    ],
)
async def test_other_conditions_and_taints_are_none(machine):
    assert (await counted(machine)).findings == []


async def test_a_cluster_that_needs_such_a_node_comes_after_one_that_does_not():
    query = "{ placement(input: {requests: {gpus: 1}}) { options { cluster { id } } } }"
    clusters = {"a": [reporting("GPUMissing", True)], "b": [node("n", gpus=1)], "c": [node("n")]}
    async with saved_fleet(**clusters) as gateway:
        options = (await gateway.data(query))["placement"]["options"]
    assert [each["cluster"]["id"] for each in options] == ["b", "a", "c"]
