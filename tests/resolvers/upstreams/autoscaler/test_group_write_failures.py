"""The node group mutations against lost replies, refusals and each other."""

import asyncio

from gateway.demo.autoscaler.cloud import CloudError
from gateway.demo.faults import Frozen, LostReply, Status
from resolvers.upstreams.autoscaler import externalgrpc_pb2 as wire
from resolvers.upstreams.autoscaler import pending
from tests.support.gateway import eventually
from tests.support.groups import CPU, GPU, deleting, group, resizing, target_of, write
from tests.support.pools import message, refusals

INCREASE, DELETE = "NodeGroupIncreaseSize", "NodeGroupDeleteNodes"
UNKNOWN, HELD_BACK = [("OUTCOME_UNKNOWN", None)], [("CONFLICT", ["id"])]


async def test_a_lost_reply_and_its_retry_change_the_target_once(site, gateway):
    site.provider.fault = LostReply(only=INCREASE)
    for _ in range(2):
        assert target_of(await write(gateway, resizing(GPU, 4))) == 4
    site.provider.fault = LostReply(only=DELETE)
    assert target_of(await write(gateway, deleting(GPU, "g1"))) == 3
    assert (site.writes, site.target()) == ({INCREASE: 1, DELETE: 1}, 3)


async def test_a_retry_cannot_add_to_a_call_that_lands_late(site):
    site.provider.fault = Frozen(only=INCREASE, times=1)
    async with site.gateway(cache={"timeout": "1s"}) as gateway:
        timed_out = await write(gateway, resizing(GPU, 4))
        assert (refusals(timed_out), "timed out" in message(timed_out)) == (UNKNOWN, True)
        for call in (resizing(GPU, 4), resizing(GPU, 3), deleting(GPU, "g1", dryRun=True)):
            assert refusals(await write(gateway, call)) == HELD_BACK
        assert target_of(await write(gateway, resizing(CPU, 2))) == 2

        site.cloud.resize("gpu", 1)
        assert target_of(await write(gateway, resizing(GPU, 4))) == 4
        assert target_of(await write(gateway, resizing(GPU, 5))) == 5


async def test_an_agreement_that_does_not_show_holds_writes_back_for_a_while(
    site, gateway, monkeypatch
):
    increase = site.provider.methods[INCREASE]
    site.answer(INCREASE, wire.Empty())
    unseen = await write(gateway, resizing(GPU, 4))
    assert (refusals(unseen), "the target is still 3" in message(unseen)) == (UNKNOWN, True)
    site.provider.methods[INCREASE] = increase
    assert refusals(await write(gateway, resizing(GPU, 4))) == HELD_BACK
    monkeypatch.setattr(pending, "IN_FLIGHT_SECONDS", 0)
    assert target_of(await write(gateway, resizing(GPU, 4))) == 4


async def test_a_refusal_is_passed_on_and_holds_nothing_back(site, gateway):
    for fault, cause in (
        (Status(500, "quota exceeded", only=INCREASE), "quota exceeded"),
        (Status(403, only=INCREASE), "403"),
    ):
        site.provider.fault = fault
        refused = await write(gateway, resizing(GPU, 4))
        assert refusals(refused) == [("UPSTREAM_REJECTED", None)]
        assert f"{cause}; the target is still 3" in message(refused)
    site.provider.fault = None
    assert target_of(await write(gateway, resizing(GPU, 4))) == 4


async def test_a_batch_that_fails_halfway_says_what_it_deleted(site, gateway):
    def delete_one(request):
        site.cloud.delete(request.id, [request.nodes[0].provider_id])
        raise CloudError("throttled")

    await group(gateway, "targetSize")
    delete, site.provider.methods[DELETE] = site.provider.methods[DELETE], delete_one
    refused = await write(gateway, deleting(GPU, "g1", "g2"))
    assert refusals(refused) == [("UPSTREAM_REJECTED", None)]
    assert "the target went from 3 to 2, and the provider no longer runs g1" in message(refused)
    assert await group(gateway, "targetSize") == {"targetSize": 2}
    site.provider.methods[DELETE] = delete
    assert target_of(await write(gateway, deleting(GPU, "g2"))) == 1


async def test_a_machine_that_is_still_listed_is_not_deleted_twice(site, gateway):
    def lower_the_target(request):
        site.cloud.groups["gpu"].target_size -= len(request.nodes)
        return wire.Empty()

    site.provider.methods[DELETE] = lower_the_target
    assert target_of(await write(gateway, deleting(GPU, "g1"))) == 2
    assert refusals(await write(gateway, deleting(GPU, "g1"))) == [("CONFLICT", ["nodes", "0"])]
    assert target_of(await write(gateway, deleting(GPU, "g2"))) == 1


async def test_the_autoscalers_own_deletion_is_not_taken_for_ours(site, gateway):
    site.provider.methods[DELETE] = lambda _: (
        site.cloud.delete("gpu", ["cloud://zone/g3"]) or wire.Empty()
    )
    site.provider.fault = LostReply(only=DELETE)
    assert refusals(await write(gateway, deleting(GPU, "g1"))) == UNKNOWN


async def test_a_provider_that_dies_in_the_call_leaves_the_outcome_unknown(site, gateway):
    site.provider.fault = Frozen(only=INCREASE)
    keyed = resizing(GPU, 4, idempotencyKey="once")
    request = asyncio.create_task(write(gateway, keyed))
    await eventually(lambda: site.writes)
    await site.provider.stop()
    assert refusals(await request) == refusals(await write(gateway, keyed)) == UNKNOWN
    [error] = (await gateway.query(*resizing(GPU, 4)))["errors"]
    assert error["extensions"]["source"] == "source:prod/autoscaler"
    assert "nothing was written" in error["message"]


async def test_replicas_take_turns_and_see_each_others_writes(site, redis_server):
    redis = {"url": redis_server.url}
    selection = (
        "targetSize instances { state } nodes { totalCount } hourlyPrice template { gpuModel }"
    )
    async with site.gateway(redis=redis) as one, site.gateway(redis=redis) as other:
        assert await group(one, selection) == await group(other, selection)
        payloads = await asyncio.gather(*(write(g, resizing(GPU, 4)) for g in [one, other] * 10))
        assert ({target_of(each) for each in payloads}, site.writes) == ({4}, {INCREASE: 1})

        calls = zip([one, other] * 2, ["g1", "g2", "g3", "gpu-new-1"], strict=True)
        await eventually(lambda: _counts(one, 4))
        await eventually(lambda: _counts(other, 4))
        payloads = await asyncio.gather(*(write(g, deleting(GPU, name)) for g, name in calls))
        assert sorted(map(refusals, payloads)) == [[], [], [], [("CONFLICT", ["nodes"])]]

        await write(one, resizing(GPU, 2))
        # The TTL is an hour, so only the write's own notice can do this.
        await eventually(lambda: _counts(other, 2))

        site.provider.fault = Status(504, only=INCREASE)
        assert refusals(await write(one, resizing(GPU, 3))) == UNKNOWN
        assert refusals(await write(other, resizing(GPU, 3))) == HELD_BACK

        redis_server.stop()
        [error] = (await one.query(*resizing(CPU, 2)))["errors"]
        assert ("Redis is unavailable" in error["message"], site.target("cpu")) == (True, 1)


async def _counts(gateway, size):
    found = await group(gateway, "targetSize instances { state } nodes { totalCount }")
    return {found["targetSize"], len(found["instances"]), found["nodes"]["totalCount"]} == {size}


async def test_a_proxys_throttling_is_waited_out(site, gateway):
    for size, method in enumerate((INCREASE, "NodeGroups"), 4):
        site.provider.fault = Status(429, only=method, times=1)
        assert target_of(await write(gateway, resizing(GPU, size))) == size == site.target()


async def test_a_throttled_resize_is_not_added_to_a_change_made_meanwhile(
    site, gateway, monkeypatch
):
    admit = site.provider.admit

    async def throttle_and_resize(call):
        if call != INCREASE:
            return await admit(call)
        site.cloud.resize("gpu", 1)
        return Status(429)

    with monkeypatch.context() as patch:
        patch.setattr(site.provider, "admit", throttle_and_resize)
        assert refusals(await write(gateway, resizing(GPU, 5))) == HELD_BACK
    assert site.target() == 4
    assert target_of(await write(gateway, resizing(GPU, 5))) == 5
