"""Bacalhau's JSON for a node and for its config, as each release writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.demo.objects import Json

Version = tuple[int, int, int]
CURRENT: Version = (1, 9, 3)
JOIN_TOKEN = "simulated-join-token"

_GIB = 2**30
_NEVER = "0001-01-01T00:00:00Z"
_STARTED = datetime.now(UTC)


@dataclass
class ComputeNode:
    id: str
    cpu: float = 8
    memory_gib: int = 32
    disk_gib: int = 200
    gpus: Sequence[str] = ()
    # The fractions of each of its resources that running and queued jobs ask for.
    busy: float = 0
    queued: float = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    engines: Sequence[str] = ("docker", "wasm")
    address: str = ""
    membership: str = "APPROVED"
    connected: bool = True
    # Keys that replace those of its `Compute` config, in Bacalhau's spelling.
    config: Json = field(default_factory=dict)


def git_version(version: Version) -> str:
    return "v{}.{}.{}".format(*version)


def node_state(node: ComputeNode, version: Version) -> Json:
    heard = datetime.now(UTC) if node.connected else _STARTED
    heard = heard.replace(second=heard.second - heard.second % 15)
    # A node that waits for approval and is not connected has never sent a heartbeat.
    never = not node.connected and node.membership == "PENDING"
    heartbeat = _NEVER if never else f"{heard:%Y-%m-%dT%H:%M:%S}.123456789Z"
    return _state(node_info(node, version), node.membership, node.connected, heartbeat, version)


def requester_state(node_id: str, version: Version) -> Json:
    info = _info(node_id, "Requester", {}, version)
    if version >= (1, 6, 0):
        empty: Json = {"ExecutionEngines": None, "MaxCapacity": {}, "AvailableCapacity": {}}
        info["ComputeNodeInfo"] = empty
    return _state(info, "APPROVED", True, _NEVER, version)


def _state(info: Json, membership: str, connected: bool, heartbeat: str, version: Version) -> Json:
    status = "CONNECTED" if connected else "DISCONNECTED"
    state: Json = {"Info": info, "Membership": membership, "Connection": status}
    if version >= (1, 6, 0):
        state["ConnectionState"] = {
            "Status": status,
            "LastHeartbeat": heartbeat,
            "ConnectedSince": f"{_STARTED:%Y-%m-%dT%H:%M:%SZ}" if connected else _NEVER,
            "DisconnectedSince": _NEVER if connected else heartbeat,
        }
    return state


def node_info(node: ComputeNode, version: Version) -> Json:
    compute: Json = {
        "ExecutionEngines": list(node.engines) or None,
        "Publishers": ["local"],
        "StorageSources": None,
        "MaxCapacity": _resources(node, 1),
        "AvailableCapacity": _resources(node, 1 - node.busy if node.connected else 0),
        "QueueCapacity": _resources(node, node.queued if node.connected else 0),
        "MaxJobRequirements": _resources(node, 1),
        "RunningExecutions": 0,
        "EnqueuedExecutions": 0,
    }
    if version >= (1, 6, 4):
        compute["address"] = node.address
    cards = {f"GPU-{index}": name.replace(" ", "-") for index, name in enumerate(node.gpus)}
    info = _info(node.id, "Compute", cards | dict(node.labels), version)
    return info | {"ComputeNodeInfo": compute}


def _info(node_id: str, node_type: str, labels: Mapping[str, str], version: Version) -> Json:
    return {
        "NodeID": node_id,
        "NodeType": node_type,
        "Labels": labels or None,
        "SupportedProtocols": ["ncl/v1"] if version >= (1, 6, 0) else None,
        "BacalhauVersion": {"GitVersion": git_version(version), "GOOS": "linux", "GOARCH": "amd64"},
    }


def _resources(node: ComputeNode, share: float) -> Json:
    cards = [
        {"Index": index, "Name": name, "Vendor": "NVIDIA", "Memory": 15360, "PCIAddress": ""}
        for index, name in enumerate(node.gpus[: int(len(node.gpus) * share)])
    ]
    return _without_zeros(
        {
            "CPU": node.cpu * share,
            "Memory": int(node.memory_gib * _GIB * share),
            "Disk": int(node.disk_gib * _GIB * share),
            "GPU": len(cards),
            "GPUs": cards,
        }
    )


def agent_config(node: ComputeNode, version: Version) -> Json:
    share = "80%" if version >= (1, 6, 1) else "70%"
    heartbeat = {"InfoUpdateInterval": "1m0s", "Interval": "15s"}
    if version < (1, 6, 0):
        heartbeat["ResourceUpdateInterval"] = "30s"
    compute = {
        "Enabled": True,
        "Orchestrators": ["nats://orchestrator:4222"],
        "Auth": {"Token": _shown_token(version)},
        "Heartbeat": heartbeat,
        "AllocatedCapacity": {"CPU": share, "Memory": share, "Disk": share, "GPU": "100%"},
    }
    config = {"DataDir": "/var/lib/bacalhau", "Compute": _without_zeros(compute | node.config)}
    return {"config": config} if version >= (1, 5, 2) else config


def _shown_token(version: Version) -> str:
    if version < (1, 5, 2):
        return JOIN_TOKEN
    return "<redacted>" if version < (1, 7, 0) else "********"


def _without_zeros(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}
