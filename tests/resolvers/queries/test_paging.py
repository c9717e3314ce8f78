"""Pages, cursors and orders."""

import pytest

from gateway.demo.objects import node, pod
from tests.support.saved_fleet import saved_fleet

NODES = """query($first: Int!, $after: String, $order: NodeOrder) {
  page: clusterNodes(first: $first, after: $after, orderBy: $order) {
    totalCount edges { cursor node { id } } items { id }
    pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }"""
PODS = NODES.replace("clusterNodes", "pods").replace("NodeOrder", "PodOrder")


def born(made, day):
    made["metadata"]["creationTimestamp"] = f"2026-01-{day:02}T00:00:00Z"
    return made


def cluster(*sizes):
    nodes = [
        born(node(f"n{n}", cpu=size, memory=f"{size}Ti", gpus=size), size)
        for n, size in enumerate(sizes)
    ]
    return nodes + [born(pod(f"n{n}"), size) for n, size in enumerate(sizes)]


# As text, `a-b/` sorts before `a/`.
FLEET = {"a": cluster(4, 2, 4), "a-b": cluster(1, 4, 8)}
BY_ID = ["a-b/n0", "a-b/n1", "a-b/n2", "a/n0", "a/n1", "a/n2"]
BY_NAME = ["a-b/n0", "a/n0", "a-b/n1", "a/n1", "a-b/n2", "a/n2"]
BY_SIZE = ["a-b/n0", "a/n1", "a-b/n1", "a/n0", "a/n2", "a-b/n2"]


async def walk(gateway, query, order, first):
    ids, after = [], None
    while True:
        page = (await gateway.data(query, {"first": first, "after": after, "order": order}))["page"]
        info, edges = page["pageInfo"], page["edges"]
        assert info["hasPreviousPage"] is bool(ids)
        assert [each["node"] for each in edges] == page["items"]
        assert (info["startCursor"], info["endCursor"]) == (edges[0]["cursor"], edges[-1]["cursor"])
        ids += [each["id"].partition(":")[2].replace("default/", "") for each in page["items"]]
        assert info["hasNextPage"] is (len(ids) < page["totalCount"])
        if not info["hasNextPage"]:
            return ids
        after = info["endCursor"]


@pytest.mark.parametrize(
    ("query", "field", "expected"),
    [
        (NODES, "NAME", BY_NAME),
        *(
            (NODES, field, BY_SIZE)
            for field in ("CREATED_AT", "FREE_CPU", "FREE_MEMORY", "FREE_GPU")
        ),
        (PODS, "NAME", BY_NAME),
        (PODS, "CREATED_AT", BY_SIZE),
    ],
    ids=lambda value: {NODES: "nodes", PODS: "pods"}.get(str(value)),
)
async def test_pages_of_any_size_give_each_item_once_in_order(query, field, expected):
    async with saved_fleet(**FLEET) as gateway:
        for first in (1, 4, 6):
            assert await walk(gateway, query, None, first) == BY_ID
            assert await walk(gateway, query, {"field": field}, first) == expected
            assert (
                await walk(gateway, query, {"field": field, "descending": True}, first)
                == expected[::-1]
            )


async def test_unknown_values_come_last_in_both_directions():
    uncounted = node("a", labels={"nvidia.com/gpu.present": "true"})
    async with saved_fleet(uncounted, node("b", gpus=1), node("c", gpus=2)) as gateway:
        for descending, expected in [(False, "bca"), (True, "cba")]:
            order = {"field": "FREE_GPU", "descending": descending}
            assert await walk(gateway, NODES, order, 1) == [f"c/{name}" for name in expected]


async def test_a_cursor_holds_on_another_replica_after_its_item_has_gone():
    async with saved_fleet(*map(node, "abcd")) as first, saved_fleet(*map(node, "cd")) as second:
        cursor = (await first.data(NODES, {"first": 2}))["page"]["pageInfo"]["endCursor"]
        page = (await second.data(NODES, {"first": 1, "after": cursor}))["page"]
        other_order = {"first": 1, "after": cursor, "order": {"field": "FREE_CPU"}}
        [error] = (await second.query(NODES, other_order))["errors"]
    assert page["items"] == [{"id": "node:c/c"}]
    assert "another order" in error["message"]


@pytest.mark.parametrize("query", [NODES, PODS], ids=["nodes", "pods"])
async def test_an_empty_page_still_counts(query):
    async with saved_fleet(**FLEET) as gateway:
        page = (await gateway.data(query, {"first": 0}))["page"]
    assert (page["totalCount"], page["items"]) == (6, [])
    assert list(page["pageInfo"].values()) == [True, False, None, None]


async def test_more_pods_than_are_searched_at_once():
    names = [f"p{n:05}" for n in range(12000)]
    async with saved_fleet(*map(pod, names)) as gateway:
        query = PODS.replace("edges { cursor node { id } }", "")
        first = (await gateway.data(query, {"first": 5000}))["page"]
        second = (await gateway.data(query, {"first": 3, "after": first["pageInfo"]["endCursor"]}))[
            "page"
        ]
    assert second["totalCount"] == 12000
    ids = [each["id"] for each in first["items"] + second["items"]]
    assert ids == [f"pod:c/default/{name}" for name in names[:5003]]
