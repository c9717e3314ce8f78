"""The requests that every server answers, and the fleet as the Node servers hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.processes import Json, Server

_ROW = """
fragment Row on ClusterNode {
  id name ready schedulable zone instanceType
  capacity { allocatable { cpu memory gpu } free { cpu memory gpu } }
  reservations { id name phase }
  pools { id name }
  nodeGroup { id name minSize maxSize }
}"""
_NODE = "query($id: ID!) { clusterNode(id: $id) { ...Row } }" + _ROW
_PAGE = """query($first: Int!, $filter: NodeFilter) {
  clusterNodes(first: $first, filter: $filter) { totalCount items { ...Row } }
}"""
_ENTITIES = "query($keys: [_Any!]!) { _entities(representations: $keys) { ...Row } }" + _ROW
_LARGEST_PAGE = 5_000
_IDS_IN_TURN = 50
# The first nodes of the whole fleet are in a cluster with no pools and no reservations.
_WITH_EVERY_JOIN = {"clusters": ["prod"]}


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    # Sent in turn.
    bodies: Sequence[Json]
    connections: int
    # Our throughput over that of the stock executor, Apollo Server and Mercurius.
    targets: tuple[float, float, float]


def workloads(ids: Sequence[str]) -> list[Workload]:
    singles = [{"query": _NODE, "variables": {"id": id}} for id in _spread(ids, _IDS_IN_TURN)]
    keys = [{"__typename": "ClusterNode", "id": id} for id in _spread(ids, len(ids) // 5)]
    entities = {"query": _ENTITIES, "variables": {"keys": keys}}
    return [
        Workload("one node", singles, 16, (2, 1.5, 0.5)),
        Workload("100 rows", [page(100, _WITH_EVERY_JOIN)], 4, (15, 3, 1)),
        Workload(f"{len(ids):,} rows", [page(len(ids))], 2, (25, 5, 1.5)),
        Workload(f"`_entities`, {len(keys):,} nodes", [entities], 2, (15, 3, 1)),
    ]


def page(rows: int = _LARGEST_PAGE, filter: Json | None = None) -> Json:
    return {"query": _PAGE + _ROW, "variables": {"first": rows, "filter": filter}}


def _spread(ids: Sequence[str], count: int) -> list[str]:
    return [ids[index * len(ids) // count] for index in range(count)]


async def export_nodes(gateway: Server) -> list[Json]:
    return (await gateway.post(page())).json()["data"]["clusterNodes"]["items"]
