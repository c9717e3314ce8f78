"""Rows are encoded once, and nobody can tell."""

import gc
import json
import sys
from datetime import timedelta
from time import time

import graphql
import pytest
import time_machine
from msgspec.structs import replace
from prometheus_client import REGISTRY

from gateway.demo import objects
from gateway.execution import Executable, RowStore, TooManyBytes, TooManyValues, reuse
from gateway.execution.row_store import Table
from resolvers.runtime.context import Context
from schema import build_schema
from schema.core.strawberry_internals import attribute_read_by, is_entity
from tests.support import library
from tests.support.demo import plain_upstreams
from tests.support.differential import answer, executable
from tests.support.gateway import PATIENT, eventually, gateway_without_socket
from tests.support.live import gpu_node, small_fleet, subscribed

LIBRARY = library.library_schema()
BOOKS = "{ books { id tags shelf { name } excerpt } }"
NODES = """{ clusterNodes { items {
  name schedulable cluster { name } pools { name } pods { name } capacity { free { gpu } }
} } }"""
ADD_TO_POOL = """mutation {
  poolAddNodes(id: "pool:prod/1", nodes: ["node:prod/b"]) { userErrors { message } }
}"""
TOKENS = [
    {"name": "all", "token": "a" * 32, "role": "admin"},
    {"name": "team", "token": "t" * 32, "role": "viewer", "namespaces": ["vision"]},
]
ALL, TEAM = (each["token"] for each in TOKENS)
LISTS = {
    "ClusterNode": "clusterNodes",
    "ClusterPod": "pods",
    "ResourcePool": "pools",
    "Reservation": "reservations",
    "NodeGroup": "nodeGroups",
    "ManagedCluster": "managedClusters",
    "BacalhauNode": "bacalhauNodes",
    "ClusterQuota": "clusterQuotas",
    "QueuedWorkload": "queuedWorkloads",
}


@pytest.fixture
def encoded(monkeypatch):
    """The rows that are encoded anew."""
    rows, put = [], Table.put

    def recording(table, row):
        rows.append(json.loads(row.json))
        put(table, row)

    monkeypatch.setattr(Table, "put", recording)
    return rows


def stored_bytes():
    return REGISTRY.get_sample_value("fleetgraph_stored_row_bytes")


async def rows_of(gateway, token=None):
    items = (await gateway.data(NODES, token=token))["clusterNodes"]["items"]
    return {row["name"]: row for row in items}


async def test_only_rows_whose_records_or_joins_changed_are_encoded_again(encoded):
    async with small_fleet(writes=True) as fleet:
        first = await rows_of(fleet.gateway)
        assert (await rows_of(fleet.gateway), len(encoded)) == (first, 4)

        async def changes_to(name, field, value):
            encoded.clear()

            async def shows_it():
                return (await rows_of(fleet.gateway))[name][field] == value

            await eventually(shows_it)
            return {row["name"] for row in encoded}

        fleet.prod.put(gpu_node("c") | {"spec": {"unschedulable": True}})
        assert await changes_to("c", "schedulable", False) == {"c"}
        fleet.lab.put(objects.pod("job", node="x", gpus=1))
        assert await changes_to("x", "capacity", {"free": {"gpu": 3}}) == {"x"}
        fleet.pools.add_pool("serving", ["b"])
        assert "c" not in await changes_to("b", "pools", [{"name": "serving"}])


async def test_joins_run_only_for_records_that_changed_while_their_inputs_stay(monkeypatch):
    joined, resolve = set(), reuse.resolve

    def recording(inputs, field, records):
        joined.update(each.name for each in records)
        return resolve(inputs, field, records)

    monkeypatch.setattr(reuse, "resolve", recording)
    async with small_fleet(**PATIENT, writes=True) as fleet:
        await rows_of(fleet.gateway)
        joined.clear()
        fleet.prod.put(objects.pod("job", node="c"))

        async def shows_the_pod():
            return (await rows_of(fleet.gateway))["c"]["pods"] == [{"name": "job"}]

        await eventually(shows_the_pod)
        assert joined == {"c"}
        await fleet.gateway.data(ADD_TO_POOL)
        assert (await rows_of(fleet.gateway))["b"]["pools"] == [{"name": "training"}]


async def test_a_row_follows_the_variables_of_its_fields():
    text = 'query ($k: String!) { clusterNode(id: "node:prod/a") { label(key: $k) } }'
    async with small_fleet() as fleet:
        for key, value in [("gpu", "on"), ("none", None)] * 2:
            assert await fleet.gateway.data(text, {"k": key}) == {"clusterNode": {"label": value}}


async def test_a_caller_never_gets_a_row_that_was_encoded_for_another(encoded):
    async with small_fleet(auth={"tokens": TOKENS}) as fleet:
        for name, namespace in ("ours", "vision"), ("theirs", "speech"):
            fleet.prod.put(objects.pod(name, namespace=namespace, node="a"))

        async def pods_for(token):
            return [pod["name"] for pod in (await rows_of(fleet.gateway, token))["a"]["pods"]]

        async def has_both():
            return len(await pods_for(ALL)) == 2

        await eventually(has_both)
        assert await pods_for(TEAM) == ["ours"]
        encoded.clear()
        assert (len(await pods_for(ALL)), await pods_for(TEAM), encoded) == (2, ["ours"], [])


async def test_reused_rows_still_name_a_source_that_has_become_stale(encoded):
    async with small_fleet() as fleet:
        before = await fleet.gateway.query(NODES)
        await fleet.pools.stop()
        encoded.clear()

        async def marked():
            response = await fleet.gateway.query(NODES)
            return "extensions" in response and response

        after = await eventually(marked)
    [source] = after["extensions"]["degradedSources"]
    assert (source["id"], source["state"]) == ("source:prod/pools", "STALE")
    assert (after["data"], encoded) == (before["data"], [])


async def test_entities_and_subscriptions_reuse_rows(encoded):
    entities = (
        "query($r: [_Any!]!) { _entities(representations: $r) { ... on ClusterNode { name } } }"
    )
    changes = "subscription { nodeChanges { changed { name zone } } }"
    keys = [{"__typename": "ClusterNode", "id": f"node:prod/{name}"} for name in "ab"]
    async with small_fleet() as fleet:
        await fleet.gateway.data(entities, {"r": keys[:1]})
        data = await fleet.gateway.data(entities, {"r": keys[::-1]})
        assert data["_entities"] == [{"name": "b"}, {"name": "a"}]
        assert encoded == [{"name": "a"}, {"name": "b"}]
        async with subscribed(fleet.gateway, changes) as subscriber:
            await subscriber.event()
            encoded.clear()
            fleet.prod.put(gpu_node("c", {"topology.kubernetes.io/zone": "z"}))
            assert (await subscriber.event())["changed"] == encoded == [{"name": "c", "zone": "z"}]


async def test_the_setting_turns_it_off(encoded):
    async with small_fleet(execution={"reuse_rows": False}) as fleet:
        assert len(await rows_of(fleet.gateway)) == 4
        assert (encoded, stored_bytes()) == ([], 0)


async def test_the_store_stays_within_its_bound():
    async with small_fleet(execution={"stored_row_bytes": 10_000}) as fleet:
        sizes = []
        for number in range(20):
            data = await fleet.gateway.data(f"{{ clusterNodes {{ items {{ n{number}: name }} }} }}")
            assert data["clusterNodes"]["items"][0] == {f"n{number}": "x"}
            sizes.append(stored_bytes())
    assert 5_000 < max(sizes) <= 10_000


async def test_a_list_that_a_join_changes_in_place_is_not_taken_for_the_same(monkeypatch):
    monkeypatch.setattr(library, "FEATURED", library.BOOKS[:2])
    operation, store = executable(LIBRARY, "{ shelves { featured { id } } }"), RowStore(2**20)
    await answer(operation, store=store)
    library.FEATURED.pop()
    result = await answer(operation, store=store)
    assert result.data["shelves"] == [{"featured": [{"id": "b0"}]}] * 3


async def test_a_new_record_is_not_taken_for_a_freed_one_at_the_same_address(monkeypatch):
    operation, store = executable(LIBRARY, "{ books { name shelf { name } } }"), RowStore(2**20)
    book = library.BOOKS[0]
    monkeypatch.setattr(library, "BOOKS", books := [])
    for name in map(str, range(20)):
        books.clear()
        books.append(replace(book, name=name, home=replace(book.home, name=name)))
        result = await answer(operation, store=store)
        assert result.data["books"] == [{"name": name, "shelf": {"name": name}}]


async def test_a_new_joined_entity_is_not_taken_for_a_freed_one(monkeypatch):
    operation, store = executable(LIBRARY, "{ shelves { featured { name } } }"), RowStore(2**20)
    monkeypatch.setattr(library, "FEATURED", ())
    for name in map(str, range(20)):
        library.FEATURED = (replace(library.BOOKS[0], name=name),)
        result = await answer(operation, store=store)
        assert result.data["shelves"][0] == {"featured": [{"name": name}]}
        library.FEATURED = ()


@pytest.mark.parametrize("field", ["home", "shelf"])
async def test_a_join_below_an_unchanged_attribute_or_entity_runs_again(monkeypatch, field):
    operation = executable(LIBRARY, f"{{ books(first: 1) {{ {field} {{ featured {{ id }} }} }} }}")
    store = RowStore(2**20)
    for book in library.BOOKS[:2]:
        monkeypatch.setattr(library, "FEATURED", (book,))
        result = await answer(operation, store=store)
        assert result.data["books"] == [{field: {"featured": [{"id": book.id}]}}]


async def test_nothing_of_a_private_operation_is_stored():
    document, store = graphql.parse(BOOKS), RowStore(2**20)
    operation = Executable(LIBRARY._schema, document, document.definitions[0], is_private=True)
    assert len((await answer(operation, store=store)).data["books"]) == 70
    assert store.size == 0


async def test_a_row_with_an_error_is_not_stored(monkeypatch):
    books = [replace(library.BOOKS[0], pages=2**40), library.BOOKS[1]]
    monkeypatch.setattr(library, "BOOKS", books)
    operation, store = executable(LIBRARY, "{ looseBooks { pages } }"), RowStore(2**20)
    for _ in range(2):
        result = await answer(operation, store=store)
        assert result.data == {"looseBooks": [None, {"pages": 101}]}
        assert [error.path for error in result.errors] == [["looseBooks", 0, "pages"]]


async def test_the_limit_on_values_falls_in_the_same_place(monkeypatch):
    books = [replace(book, id=f"{book.id},{{[,") for book in library.BOOKS]
    monkeypatch.setattr(library, "BOOKS", books)
    operation, store = executable(LIBRARY, BOOKS), RowStore(2**20)
    least = 1
    while (await answer(operation, max_values=least)).errors:
        least += 1
    for _ in range(2):
        assert not (await answer(operation, store=store, max_values=least)).errors
        refused = await answer(operation, store=store, max_values=least - 1)
        assert type(refused.errors[0].original_error) is TooManyValues


async def test_stored_rows_do_not_get_past_the_limit_on_bytes(monkeypatch):
    monkeypatch.setattr("gateway.execution.encoding.MOST_VALUES_AT_ONCE", 0)
    operation, store = executable(LIBRARY, BOOKS), RowStore(2**20)
    assert not (await answer(operation, store=store)).errors
    refused = await answer(operation, store=store, max_bytes=1000)
    assert type(refused.errors[0].original_error) is TooManyBytes


def attributes_of(object_type):
    """Everything that no join stands behind."""
    parts = []
    for name, field in object_type.fields.items():
        if attribute_read_by(field):
            inner = graphql.get_named_type(field.type)
            below = "" if graphql.is_leaf_type(inner) else f"{{ {attributes_of(inner)} }}"
            parts.append(f"{name} {below}")
    return " ".join(parts) or "__typename"


async def test_no_attribute_of_an_entity_depends_on_the_clock():
    types = build_schema()._schema.type_map
    entities = {n for n, t in types.items() if graphql.is_object_type(t) and is_entity(t)}
    assert entities == {*LISTS, "Cluster"}
    lists = (f"{LISTS[name]} {{ items {{ {attributes_of(types[name])} }} }}" for name in LISTS)
    attributes = f"{{ {' '.join(lists)} }}"
    overdue = "{ managedClusters { items { heartbeatOverdue } } }"
    async with (
        plain_upstreams() as upstreams,
        gateway_without_socket(upstreams.settings | {"cache": {"timeout": 30}}) as gateway,
    ):
        assert all(each["items"] for each in (await gateway.data(attributes)).values())
        before = await gateway.data(overdue)

        async def agrees_with_rows_encoded_now():
            # Another text has rows of its own.
            assert await gateway.data(attributes) == await gateway.data(attributes + " ")

        with time_machine.travel(time() + timedelta(days=400).total_seconds()):
            # Reservations now expire in the simulator, perhaps between the two answers.
            await eventually(agrees_with_rows_encoded_now)
            assert await gateway.data(overdue) != before


async def test_one_callers_row_does_not_keep_a_whole_old_cluster():
    text = "{ pods { items { node { name } } } }"
    async with small_fleet(auth={"tokens": TOKENS}) as fleet:
        fleet.prod.put(objects.pod("ours", namespace="vision", node="a"))
        mirror = fleet.gateway.fleet.clusters["prod"].mirror
        await eventually(lambda: mirror.snapshot.nodes["a"].pods)
        await fleet.gateway.data(text, token=TEAM)
        old = mirror.snapshot.nodes
        fleet.prod.put(gpu_node("d"))
        await eventually(lambda: "d" in mirror.snapshot.nodes)
        await fleet.gateway.data(text, token=ALL)
        gc.collect()
        assert sys.getrefcount(old) == 2  # The name, and the argument.


async def test_a_request_leaves_nothing_for_the_garbage_collector():
    async with small_fleet(**PATIENT) as fleet:
        gc.collect()
        gc.disable()
        try:
            await rows_of(fleet.gateway)
            await rows_of(fleet.gateway)
            before = sum(type(each) is Context for each in gc.get_objects())
            await rows_of(fleet.gateway)
            assert sum(type(each) is Context for each in gc.get_objects()) <= before
        finally:
            gc.enable()
