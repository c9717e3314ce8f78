"""What KubeBlocks Cloud's admin API says about an environment, its nodes and its databases."""

import base64
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gateway.demo.objects import KOORDINATOR_SCHEDULER, Json, stable_uid
from resolvers.model.quantity import ONE, format_quantity, parse_quantity

# The real bodies can carry these, and nothing that reads them may pass them on.
KUBECONFIG = base64.b64encode(b"users: [{user: {token: simulated-kubeconfig-token}}]").decode()
DATABASE_PASSWORD = "simulated-database-password"
CLASS_LABEL = "fleetgraph/resource-class"

_CREATED = "2026-01-05T08:00:00Z"
_DEFAULT_SCHEDULER = "default-scheduler"
_CLASSES = ("database", "business")
_HOLDING = ("Available", "Waiting")
_RESOURCES = ("cpu", "memory")

# A reservation, and its resource class.
Classed = tuple[Json, str]


@dataclass
class Database:
    name: str
    organization: str = "default"
    engine: str = "postgresql"
    status: str = "Running"
    scheduler_name: str | None = None
    scheduling_policy: str = "SoftAntiAffinity"
    resource_class: str | None = None
    # None: the simulator's own.
    environment: str | None = None


def environment(name: str, organizations: Iterable[str], koordinator: bool | None) -> Json:
    body: Json = {
        "id": stable_uid("environment", name),
        "name": name,
        "displayName": name,
        "provider": "private",
        "region": "region-1",
        "availabilityZones": ["zone-a"],
        "organizations": sorted(organizations),
        "type": "private",
        "state": "READY",
        "provisionConfig": {
            "register": {"type": "kubeconfig", "kubeconfig": KUBECONFIG},
            "component": {"defaultStorageClass": "standard"},
        },
        "ipPoolProviders": [],
        "createdAt": _CREATED,
        "updatedAt": _CREATED,
    }
    return body if koordinator is None else body | {"koordinatorEnabled": koordinator}


def classed(reservations: Iterable[Json], label: str) -> list[Classed]:
    """KubeBlocks Cloud knows only the reservations of its own two classes."""
    pairs = ((each, each["metadata"].get("labels", {}).get(label)) for each in reservations)
    return [(each, name) for each, name in pairs if name in _CLASSES]


def nodes(kubernetes_nodes: Iterable[Json], reservations: Iterable[Classed]) -> list[Json]:
    by_node = defaultdict(list)
    for each, resource_class in reservations:
        placed = each.get("status", {}).get("nodeName") or _pod(each).get("nodeName")
        by_node[placed].append(_reservation(each, resource_class))
    return [_node(each, by_node[each["metadata"]["name"]]) for each in kubernetes_nodes]


def _node(node: Json, reservations: list[Json]) -> Json:
    status = node["status"]
    addresses = (each["address"] for each in status.get("addresses", ()) if "IP" in each["type"])
    body = {
        "hostName": node["metadata"]["name"],
        "ip": next(addresses, ""),
        "createdAt": node["metadata"].get("creationTimestamp", _CREATED),
        "status": _node_status(node),
        "cpu": parse_quantity(status["capacity"]["cpu"]) // ONE,
        "memory": parse_quantity(status["capacity"]["memory"]) // (ONE * 2**30),
        "managed": True,
    }
    return body | {"koordinatorReservations": reservations} if reservations else body


def _node_status(node: Json) -> str:
    if node.get("spec", {}).get("unschedulable"):
        return "Unschedulable"
    states = {each["type"]: each["status"] for each in node["status"].get("conditions", ())}
    return "Ready" if states.get("Ready") == "True" else "Warning"


def _reservation(reservation: Json, resource_class: str) -> Json:
    spec, status = reservation["spec"], reservation.get("status", {})
    requests = [each["resources"].get("requests", {}) for each in _pod(reservation)["containers"]]
    terms = ("ttl", "allocateOnce", "preAllocation", "allocatePolicy")
    body = {
        "resourceClass": resource_class,
        "reservationName": reservation["metadata"]["name"],
        "resources": _total(requests),
    } | {term: spec[term] for term in terms if term in spec}
    if status:
        body["status"] = {"phase": status["phase"]}
    if "allocatable" in status:
        body["status"] |= {
            "nodeName": status["nodeName"],
            "allocatable": _total([status["allocatable"]]),
            "allocated": _total([status.get("allocated", {})]),
            "available": _total([_remainder(status)]),
        }
    return body


def summary(reservations: Sequence[Classed], enabled: bool) -> Json:
    options = [{"name": _DEFAULT_SCHEDULER, "displayName": "Default", "default": True}]
    if not enabled:
        return {"enabled": False, "schedulerOptions": options, "items": []}
    koordinator = {"name": KOORDINATOR_SCHEDULER, "displayName": "Koordinator", "default": False}
    holding = defaultdict(list)
    for each, resource_class in reservations:
        if each.get("status", {}).get("phase") in _HOLDING:
            holding[resource_class].append(each["status"])
    return {
        "enabled": True,
        "schedulerName": KOORDINATOR_SCHEDULER,
        "defaultSchedulerName": _DEFAULT_SCHEDULER,
        "schedulerOptions": [*options, koordinator],
        "items": [_summary_item(name, holding[name]) for name in _CLASSES if name in holding],
    }


def _summary_item(resource_class: str, statuses: Sequence[Json]) -> Json:
    return {
        "resourceClass": resource_class,
        "nodeCount": len({each["nodeName"] for each in statuses}),
        "total": _total([each["allocatable"] for each in statuses]),
        "allocated": _total([each.get("allocated", {}) for each in statuses]),
        "available": _total([_remainder(each) for each in statuses]),
    }


def database_item(database: Database, environment_name: str) -> Json:
    """A list has none of the scheduling fields."""
    return {
        "id": stable_uid("database", database.organization, database.name),
        "name": database.name,
        "orgName": database.organization,
        "engine": database.engine,
        "version": "1.0.0",
        "status": database.status,
        "environmentName": database.environment or environment_name,
        "cloudProvider": "private",
        "terminationPolicy": "Delete",
        "createdAt": _CREATED,
        "updatedAt": _CREATED,
    }


def database(database: Database, environment_name: str, koordinator: bool | None) -> Json:
    service = {"host": "backup.internal", "username": "root", "password": DATABASE_PASSWORD}
    body = database_item(database, environment_name) | {
        "schedulingPolicy": database.scheduling_policy,
        "serviceRefs": [{"name": "backup", "serviceDescriptor": service}],
    }
    if koordinator is not None:
        body["schedulerName"] = database.scheduler_name
        if database.resource_class:
            body["reservationResourceClass"] = database.resource_class
    return body


def _pod(reservation: Json) -> Json:
    pod: Json = reservation["spec"]["template"]["spec"]
    return pod


def _remainder(status: Json) -> dict[str, str]:
    used = status.get("allocated", {})
    return {
        name: format_quantity(max(0, parse_quantity(held) - parse_quantity(used.get(name, 0))))
        for name, held in status["allocatable"].items()
    }


def _total(parts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    sums = {name: sum(parse_quantity(part.get(name, 0)) for part in parts) for name in _RESOURCES}
    return {name: format_quantity(size, binary=name == "memory") for name, size in sums.items()}
