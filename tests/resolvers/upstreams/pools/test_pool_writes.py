"""The pool mutations against a backend that works."""

import asyncio

import pytest

from tests.support.gateway import eventually
from tests.support.pools import (
    ADD,
    CREATE,
    DELETE,
    EVERY_MUTATION,
    MOVE,
    REMOVE,
    RENAME,
    SEEDED,
    SERVING,
    SET,
    TRAINING,
    Site,
    add,
    changed,
    gpu_node,
    member_names,
    message,
    mutate,
    node_ids,
    refusals,
    shown,
    site_with_pools,
)

REVISION = "query($id: ID!) { pool(id: $id) { revision } }"


async def revision_of(gateway, pool):
    return (await gateway.data(REVISION, {"id": pool}))["pool"]["revision"]


@pytest.mark.parametrize("build", [{}, {"pool_types": True}, {"legacy_codes": True}], ids=str)
async def test_a_pool_from_creation_to_deletion(tmp_path, build):
    async with site_with_pools(tmp_path, **build) as site, site.gateway() as gateway:
        created = await mutate(gateway, *CREATE)
        new = created["pool"]["id"]
        assert (new, member_names(created)) == ("pool:prod/3", ["e", "f"])
        assert member_names(await add(gateway, new, "a", "a", "e")) == ["a", "e", "f"]

        renamed = await mutate(gateway, *changed(RENAME, id=new))
        assert (renamed["pool"]["name"], member_names(renamed)) == ("renamed", ["a", "e", "f"])
        assert site.backend.stored()[3] == ("renamed", ["a", "e", "f"])

        assert member_names(await mutate(gateway, *MOVE)) == ["a", "b", "d"]
        assert member_names(await mutate(gateway, *changed(REMOVE, id=SERVING))) == ["d"]
        assert member_names(await mutate(gateway, *changed(SET, id=new))) == ["c", "f"]
        assert await mutate(gateway, *DELETE) == {"deletedId": TRAINING, "userErrors": []}

        assert site.backend.stored() == {2: ("serving", ["d"]), 3: ("renamed", ["c", "f"])}
        assert await shown(gateway) == {"serving": ["d"], "renamed": ["c", "f"]}
        assert site.writes == {"create": 1, "update": 4, "removeNode": 4, "delete": 1}


async def test_the_first_pool_can_be_created_and_the_last_deleted(tmp_path):
    async with Site(tmp_path) as site, site.gateway() as gateway:
        assert await shown(gateway) == {}
        assert member_names(await mutate(gateway, *CREATE)) == ["e", "f"]
        assert (await mutate(gateway, *DELETE))["userErrors"] == []
        assert await shown(gateway) == {}


async def test_a_pool_can_be_emptied_renamed_and_filled_again(site, gateway):
    assert member_names(await mutate(gateway, *changed(SET, nodes=[]))) == []
    assert (await mutate(gateway, *RENAME))["pool"]["name"] == "renamed"
    assert member_names(await add(gateway, TRAINING, "a")) == ["a"]
    assert member_names(await mutate(gateway, *changed(REMOVE, nodes=node_ids("a")))) == []


async def test_a_single_node_pool_keeps_its_type_until_it_grows(site, gateway):
    await mutate(gateway, *changed(RENAME, id=SERVING))
    assert site.backend.tables.pools[2].pool_type == 1
    assert member_names(await add(gateway, SERVING, "e")) == ["d", "e"]
    assert site.backend.tables.pools[2].pool_type == 2


async def test_a_write_that_is_already_true_sends_nothing(site, gateway):
    for call in (
        changed(ADD, nodes=node_ids("a")),
        changed(RENAME, name="training"),
        changed(SET, nodes=node_ids("c", "b", "a")),
    ):
        assert member_names(await mutate(gateway, *call)) == ["a", "b", "c"]
    assert site.writes == {}


async def test_a_write_starts_from_the_backend_and_not_from_the_cache(site, gateway):
    await shown(gateway)
    site.backend.tables.add_members(site.backend.tables.pools[1], [("f", "10.0.0.6")])
    assert member_names(await add(gateway, TRAINING, "e")) == ["a", "b", "c", "e", "f"]


async def test_a_write_shows_at_once_in_the_detail(gateway):
    query = '{ pool(id: "pool:prod/2") { members { name reported { gpus } } } }'
    await gateway.data(query)
    await add(gateway, SERVING, "e")
    members = (await gateway.data(query))["pool"]["members"]
    assert members == [{"name": name, "reported": {"gpus": 8}} for name in "de"]


async def test_any_name_stays_text(site, gateway):
    names = [
        "大模型资源池",
        "مجمع التدريب",
        "🚀 e\u0301quipe",
        "x'); DROP TABLE nodes; --",
        '<b>"%s{0}\\',
        " a/b:c?d=e ",
        "池" * 128,
        "已经存在",
    ]
    for name in names:
        created = await mutate(gateway, *changed(CREATE, name=name))
        assert created["pool"]["name"] == name
    assert [name for name, _ in site.backend.stored().values()][2:] == names


async def test_invalid_input_names_its_field_and_writes_nothing(site, gateway):
    site.kubernetes.put(gpu_node("six", ip="2001:db8:1111:2222:3333:4444:5555:6666"))
    first, second = ["nodes", "0"], ["nodes", "1"]
    cases = [
        (changed(CREATE, name=" "), [("INVALID", ["name"])]),
        (changed(CREATE, name="x" * 129), [("INVALID", ["name"])]),
        (changed(CREATE, name="two\nlines"), [("INVALID", ["name"])]),
        (changed(CREATE, name="nul\0"), [("INVALID", ["name"])]),
        (changed(CREATE, name="TRAINING "), [("ALREADY_EXISTS", ["name"])]),
        (changed(CREATE, nodes=[]), [("INVALID", ["nodes"])]),
        (changed(CREATE, cluster="elsewhere"), [("NOT_FOUND", ["cluster"])]),
        (changed(RENAME, name=""), [("INVALID", ["name"])]),
        (changed(RENAME, name="Serving"), [("ALREADY_EXISTS", ["name"])]),
        (changed(RENAME, id="pool:prod/99"), [("NOT_FOUND", ["id"])]),
        (changed(RENAME, id="1"), [("INVALID", ["id"])]),
        (changed(ADD, nodes=["e", "node:other/e"]), [("INVALID", first), ("INVALID", second)]),
        (changed(ADD, nodes=node_ids("e", "plain")), [("NOT_FOUND", second)]),
        (changed(ADD, nodes=node_ids("six")), [("NOT_SUPPORTED", first)]),
        (changed(SET, nodes=node_ids("x", "y")), [("NOT_FOUND", first), ("NOT_FOUND", second)]),
        (changed(REMOVE, nodes=node_ids("a", "e")), [("NOT_FOUND", second)]),
        (changed(MOVE, to=TRAINING), [("INVALID", ["to"])]),
        (changed(MOVE, to="pool:other/2"), [("INVALID", ["to"])]),
        (changed(MOVE, to="pool:prod/99"), [("NOT_FOUND", ["to"])]),
        (changed(MOVE, **{"from": "pool:prod/99"}), [("NOT_FOUND", ["from"])]),
        (changed(MOVE, nodes=node_ids("a", "e")), [("NOT_FOUND", second)]),
        (changed(DELETE, id="pool:prod/01"), [("NOT_FOUND", ["id"])]),
        (changed(DELETE, id="pool:prod/training"), [("NOT_FOUND", ["id"])]),
    ]
    for call, expected in cases:
        assert refusals(await mutate(gateway, *call)) == expected, call
        dry = changed(call, options={"dryRun": True})
        assert refusals(await mutate(gateway, *dry)) == expected, dry
    assert site.writes == {}


async def test_a_dry_run_shows_the_pool_unchanged(site, gateway):
    payloads = [
        await mutate(gateway, *changed(call, options={"dryRun": True})) for call in EVERY_MUTATION
    ]
    created, *edited, deleted = payloads
    assert created == {"pool": None, "userErrors": []}
    assert ["".join(member_names(payload)) for payload in edited] == ["abc"] * 3 + ["d", "abc"]
    assert deleted == {"deletedId": None, "userErrors": []}
    assert (site.writes, site.backend.stored()) == ({}, SEEDED)


async def test_a_write_can_be_tied_to_a_revision(site, gateway):
    old = await revision_of(gateway, TRAINING)
    assert member_names(await add(gateway, TRAINING, "f", expectedRevision=old))
    for call in EVERY_MUTATION[1:]:
        payload = await mutate(gateway, *changed(call, options={"expectedRevision": old}))
        assert refusals(payload) == [("CONFLICT", ["options", "expectedRevision"])], call
    assert site.writes == {"update": 1}

    for name, pool in (("a", TRAINING), ("b", SERVING)):
        options = {"expectedRevision": await revision_of(gateway, pool)}
        moved = await mutate(gateway, *changed(MOVE, nodes=node_ids(name), options=options))
        assert name in member_names(moved)


async def test_a_protected_pool_can_be_edited_but_not_deleted(site):
    async with site.gateway(clusters=[site.cluster(protected=[1])]) as gateway:
        refused = await mutate(gateway, *DELETE)
        assert refusals(refused) == [("NOT_SUPPORTED", ["id"])]
        assert "pools.protected" in message(refused)
        assert member_names(await mutate(gateway, *ADD)) == ["a", "b", "c", "e"]
        assert (await mutate(gateway, *changed(DELETE, id=SERVING)))["deletedId"] == SERVING


async def test_a_cluster_without_a_backend_says_so(site):
    cluster = site.cluster() | {"pools": None}
    async with site.gateway(clusters=[cluster]) as gateway:
        assert refusals(await mutate(gateway, *CREATE)) == [("NOT_SUPPORTED", ["cluster"])]


async def test_hidden_members_are_dropped_only_on_purpose(site, gateway):
    site.kubernetes.delete("nodes", "c")
    into_it = changed(MOVE, **{"from": SERVING, "to": TRAINING, "nodes": node_ids("d")})
    for call, field in ((ADD, "id"), (RENAME, "id"), (into_it, "to")):
        payload = await mutate(gateway, *call)
        assert refusals(payload) == [("CONFLICT", [field])]
        assert "1 of the 3 members" in message(payload)
    assert site.writes == {}

    assert member_names(await mutate(gateway, *changed(REMOVE, nodes=node_ids("a")))) == ["b"]
    assert site.members(1) == ["b", "c"]
    assert member_names(await mutate(gateway, *changed(SET, nodes=node_ids("b")))) == ["b"]
    assert site.members(1) == ["b"]


async def test_removal_is_not_misled_by_addresses_that_moved(site, gateway):
    site.kubernetes.put(gpu_node("a", ip="10.0.0.2"))
    site.kubernetes.put(gpu_node("b", ip="10.0.0.1"))
    assert member_names(await mutate(gateway, *changed(REMOVE, nodes=node_ids("a")))) == ["b", "c"]
    assert site.writes == {"update": 1}


async def test_removal_will_not_guess_between_a_member_and_a_hidden_one(site, gateway):
    site.backend.tables.add_members(site.backend.tables.pools[1], [("gone", "10.0.0.1")])
    assert refusals(await mutate(gateway, *REMOVE)) == [("CONFLICT", ["id"])]
    assert refusals(await mutate(gateway, *MOVE)) == [("CONFLICT", ["from"])]
    assert site.writes == {}


async def test_a_node_stored_twice_is_removed_altogether(site, gateway):
    number = site.backend.add_pool("twice", ["a", "b", "a"])
    await mutate(gateway, *changed(REMOVE, id=f"pool:prod/{number}", nodes=node_ids("a")))
    assert site.members(number) == ["b"]


async def test_concurrent_creates_of_one_name_make_one_pool(site, gateway):
    payloads = await asyncio.gather(*(mutate(gateway, *CREATE) for _ in range(5)))
    assert sorted(map(refusals, payloads)) == [[]] + [[("ALREADY_EXISTS", ["name"])]] * 4
    assert site.writes == {"create": 1}


async def test_a_client_that_leaves_does_not_abandon_a_move(site, gateway):
    pause = site.backend.pause("insert_members")
    request = asyncio.create_task(mutate(gateway, *MOVE))
    await pause.reached.wait()
    request.cancel()
    await asyncio.wait([request])
    await shown(gateway)  # a round trip, by the end of which the gateway has seen it leave
    pause.resume.set()

    async def moved():
        return await shown(gateway) == {"training": ["c"], "serving": ["a", "b", "d"]}

    await eventually(moved)
