"""Our messages against bytes written from the protocol's field numbers, not from our .proto.

The simulator shares the .proto, so no other test could notice a wrong number.
"""

import struct
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from tests.support.gateway import ROOT
from tests.support.groups import GPU, deleting, resizing, write

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"
MINUTE = 60 * 10**9
# A node `n` with 8 allocatable nvidia.com/gpu, as the autoscaler's own descriptors encode it.
NODE = bytes.fromhex("0a030a016e1a1712150a0e6e76696469612e636f6d2f67707512030a0138")


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def f(number, *parts):
    """One field: an int, a float, or text and nested fields."""
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    if isinstance(parts[0], float):
        return varint(number << 3 | 1) + struct.pack("<d", parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def entry(number, key, value):
    return f(number, f(1, key), f(2, value))


def durations(first, unit):
    return b"".join(f(first + i, f(1, minutes * unit)) for i, minutes in enumerate((10, 20, 15)))


def replies(new):
    failed = f(2, f(1, 2), f(2, f(1, "QUOTA"), f(2, "no more"), f(3, 1)))
    template = (
        NODE + f(1, entry(11, "k", "v")) + f(2, f(5, f(1, "t"), f(2, "x"), f(3, "NoExecute")))
    )
    return {
        "NodeGroups": f(1, f(1, "gpu"), f(2, 1), f(3, 6), f(4, "text")) + f(1, f(1, "spot")),
        "NodeGroupForNode": f(1, f(1, "spot")),
        "GPULabel": f(1, "accelerator"),
        "GetAvailableGPUTypes": entry(1, "a100", f(1, "type.googleapis.com/any")),
        "NodeGroupTargetSize": f(1, 3),
        "NodeGroupNodes": f(1, f(1, "cloud://zone/g1"), f(2, f(1, 1))) + f(1, f(1, "x"), failed),
        "NodeGroupTemplateNodeInfo": f(2 if new else 1, template) + f(3, "a later field"),
        "NodeGroupGetOptions": f(
            1, f(1, 0.25), f(2, 0.75), durations(8, 60) if new else durations(3, MINUTE)
        ),
        "PricingNodePrice": f(1, 1.5),
        "PricingPodPrice": f(1, 2.5),
    }


@pytest.fixture(params=[False, True], ids=["old", "new"])
async def raw(request):
    """A server's address, and the requests that it got by method."""
    answers, requests = replies(request.param), {}

    def handler(method):
        async def handle(data, call):
            requests.setdefault(method, []).append(data)
            return answers.get(method) or await call.abort(grpc.StatusCode.UNKNOWN, "no")

        return grpc.unary_unary_rpc_method_handler(handle)

    writes = ["NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes"]
    handlers = {method: handler(method) for method in [*answers, *writes]}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    yield f"127.0.0.1:{port}", requests
    await server.stop(None)


QUERY = """{
  cluster(id: "prod") { autoscaler { gpuLabel gpuTypes } }
  clusterNode(id: "node:prod/c1") { nodeGroup { name } }
  placement(input: {requests: {cpu: "500m"}}) { options { podHourlyPrice } }
  nodeGroup(id: "group:prod/gpu") { minSize maxSize debug targetSize hourlyPrice
    instances { providerId state error { code message outOfResources } }
    template { allocatable { gpu } labels { key value } taints { key value effect } }
    options { scaleDownUtilizationThreshold scaleDownGpuUtilizationThreshold
      scaleDownUnneededTime scaleDownUnreadyTime maxNodeProvisionTime } } }"""


def leaves(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


async def test_replies_and_requests(site, raw, monkeypatch):
    address, requests = raw
    start, end = f(1, 1_700_000_000), f(1, 1_700_003_600)
    clock = type("Clock", (), {"time": lambda: 1_700_000_000})
    monkeypatch.setattr("resolvers.upstreams.autoscaler.requests.time", clock)
    async with site.gateway({"address": address}) as gateway:
        data = await gateway.data(QUERY)
        for call in (resizing(GPU, 5), resizing(GPU, 2), deleting(GPU, "g1")):
            await write(gateway, call)

    assert leaves(data) == [
        *("accelerator", "a100", "spot", 2.5, 1, 6, "text", 3, 1.5),
        *("cloud://zone/g1", "RUNNING", None, "x", "CREATING", "QUOTA", "no more", True),
        *(8, "k", "v", "t", "x", "NO_EXECUTE"),
        *(0.25, 0.75, "10m0s", "20m0s", "15m0s"),
    ]
    defaults = f(2, f(1, 0.5), f(2, 0.5), durations(3, MINUTE), durations(8, 60))
    assert requests["NodeGroupGetOptions"] == [f(1, "gpu") + defaults]
    assert requests["NodeGroupIncreaseSize"] == [f(1, 2) + f(2, "gpu")]
    assert requests["NodeGroupDecreaseTargetSize"] == [f(1, -1) + f(2, "gpu")]
    [deletion] = requests["NodeGroupDeleteNodes"]
    assert deletion[0] == 0x0A and deletion.endswith(f(2, "gpu"))
    assert f(1, "cloud://zone/g1") + f(2, "g1") in deletion

    times = f(2, start) + f(3, end)
    node = f(1, f(2, "n"), entry(3, "k", "v"))
    assert requests["PricingNodePrice"] == [node + times + f(4, start) + f(5, end)]
    cpu = f(1, "500m")
    container = f(2, f(1, "main"), f(8, entry(1, "cpu", cpu), entry(2, "cpu", cpu)))
    pod = f(1, f(1, "fleetgraph-estimate"), f(3, "default")) + f(2, container)
    assert requests["PricingPodPrice"] == [f(1, pod) + times + f(4, pod) + f(5, start) + f(6, end)]


def test_the_generated_messages_are_up_to_date(tmp_path):
    proto = Path("resolvers/upstreams/autoscaler/externalgrpc.proto")
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, proto]
    subprocess.run(protoc, cwd=ROOT, check=True)
    for name in ("externalgrpc_pb2.py", "externalgrpc_pb2.pyi"):
        made, kept = (folder / proto.with_name(name) for folder in (tmp_path, ROOT))
        assert made.read_text() == kept.read_text(), "run `make protos`"
