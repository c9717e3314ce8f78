"""The heaviest queries that the default limits permit, each heavy in a way of its own."""

from graphql import get_introspection_query

from bench.processes import Json

_AMOUNTS = "{ cpu memory gpu ephemeralStorage pods }"
_PARTS = ("total", "allocatable", "requested", "reserved", "free", "unavailable", "overcommitted")
_CAPACITY = f"capacity {{ {' '.join(f'{part} {_AMOUNTS}' for part in _PARTS)} }}"
_NODES = "{ clusterNodes(first: 5000%s) { items { %s } } }"
_PLACEMENT = "placement(input: {replicas: 1000, requests: {cpu: %d}}) { options { maxReplicas } }"
_PLACEMENTS = " ".join(f"p{cores}: {_PLACEMENT % cores}" for cores in range(1, 51))

_TEXTS = {
    "every node with its pods": _NODES % ("", "id pods { id name namespace phase createdAt }"),
    "every node, every column": _NODES
    % (
        ", orderBy: {field: FREE_GPU}",
        f"""id name createdAt {_CAPACITY} labels {{ key value }} taints {{ key effect }}
        conditions {{ type status changedAt }} gpu {{ model cards {{ uuid memoryUsed }} }}
        pools {{ name }} nodeGroup {{ name }} reservations {{ name phase }}""",
    ),
    "5,000 pods in order of age": f"""{{ pods(first: 5000, orderBy: {{field: CREATED_AT}}) {{
        edges {{ cursor node {{ id requests {_AMOUNTS} node {{ name }} }} }} }} }}""",
    "`usage` by namespace and owner": f"""{{ usage(groupBy: [NAMESPACE, OWNER]) {{
        groups {{ namespace owner podCount requested {_AMOUNTS} }} }} }}""",
    "every node group with its nodes": f"""{{ nodeGroups(first: 500) {{ items {{
        targetSize {_CAPACITY} nodes {{ items {{ id }} }} }} }} }}""",
    "`findings`": "{ findings(first: 5000) { items { id kind message node { name } } } }",
    "50 placements in one query": f"{{ {_PLACEMENTS} }}",
    "introspection": get_introspection_query(),
}
_ENTITIES = f"""query($keys: [_Any!]!) {{ _entities(representations: $keys) {{
    ... on ClusterNode {{ id {_CAPACITY} }} }} }}"""
_MOST_ENTITIES = 10_000


def heavy_queries(node_ids: list[str]) -> dict[str, Json]:
    ids = (node_ids[index % len(node_ids)] for index in range(_MOST_ENTITIES))
    keys = [{"__typename": "ClusterNode", "id": id} for id in ids]
    entities = {"query": _ENTITIES, "variables": {"keys": keys}}
    bodies = {name: {"query": text} for name, text in _TEXTS.items()}
    return bodies | {f"`_entities`, {_MOST_ENTITIES:,} nodes": entities}
