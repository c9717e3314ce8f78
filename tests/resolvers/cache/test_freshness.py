"""What one process serves, and calls it, as time passes and the upstream fails."""

import asyncio

import pytest

from resolvers.cache import KeyRefused
from resolvers.cache.loaders import Loaders
from resolvers.core.errors import UpstreamError, UpstreamUnavailable
from tests.support.caches import until

DOWN = UpstreamError("it refused the connection", hint="start it")


async def test_concurrent_misses_share_a_fetch_and_later_reads_make_none(replica, backend):
    one = await replica()
    assert one.source.status().state.name == "LOADING"
    assert set(await asyncio.gather(*[one.read() for _ in range(50)])) == {("old", "FRESH")}
    assert (await one.source.check()).state.name == "FRESH"
    assert backend.calls == {"": 1}


async def test_a_warm_load_does_not_suspend(replica):
    one = await replica()
    await one.read()
    with pytest.raises(StopIteration) as finished:
        Loaders(print).load(one.call).send(None)
    assert finished.value.value == ("old",)


async def test_an_operation_keeps_the_value_that_it_first_saw(replica, backend):
    one, loaders = await replica(), Loaders(print)
    await loaders.load(one.call)
    backend.value = "new"
    await one.call.refresh()
    assert await loaders.load(one.call) == ("old",)
    assert await one.read() == ("new", "FRESH")


async def test_a_caller_who_leaves_takes_nothing_from_another(replica, backend):
    one, gate, loaders = await replica(), backend.hold_next(), Loaders(print)
    leaves, stays = (asyncio.create_task(loaders.load(one.call)) for _ in range(2))
    other_operation = asyncio.create_task(one.read())
    await until(lambda: backend.calls)
    leaves.cancel()
    await asyncio.sleep(0)
    gate.set()
    assert (await stays, await other_operation) == (("old",), ("old", "FRESH"))


async def test_past_its_ttl_a_value_is_served_while_it_refreshes(replica, backend, clock):
    one = await replica()
    await one.read()
    backend.value, clock.offset, gate = "new", 61, backend.hold_next()
    assert await one.read() == ("old", "FRESH")
    gate.set()
    await one.comes_to_read("new", "FRESH")
    assert backend.calls == {"": 2}


async def test_an_idle_gateway_does_not_answer_stale(replica, backend, clock):
    one = await replica()
    await one.read()
    backend.value, clock.offset = "new", 300
    assert await one.read() == ("new", "FRESH")
    clock.offset = 600
    assert (await one.source.check()).state.name == "FRESH"


async def test_a_slow_refresh_of_an_old_value_is_not_waited_out(replica, backend, clock):
    one = await replica()
    await one.read()
    observed_at = one.source.status().observed_at
    clock.offset = 300
    backend.hold_next()
    assert await one.read() == ("old", "STALE")
    assert one.source.status().observed_at == observed_at


async def test_a_failing_source_is_stale_then_unavailable(replica, backend, clock):
    one = await replica()
    await one.read()
    observed_at = one.source.status().observed_at
    backend.errors[""], clock.offset = DOWN, 300
    assert await one.read() == ("old", "STALE")
    clock.offset = 601
    assert await one.read() == (None, "UNAVAILABLE")
    status = one.source.status()
    assert (status.message, status.hint) == ("it refused the connection", "start it")
    assert status.observed_at == observed_at


async def test_a_source_recovers_with_nobody_asking(replica, backend, clock):
    one = await replica()
    backend.errors[""] = UpstreamError("too many requests", status=429, retry_after=3600)
    for _ in range(20):
        assert await one.read() == (None, "UNAVAILABLE")
    assert backend.calls == {"": 1}
    backend.errors.clear()
    clock.offset, changes = 30, one.changes
    await until(lambda: one.source.status().state.name == "FRESH")
    assert one.changes > changes


async def test_one_missed_deadline_stops_the_calls_for_other_keys(replica, backend):
    one = await replica(timeout=0.05)
    backend.hold_next()
    assert await one.read() == (None, "UNAVAILABLE")
    assert await one.read("a") == (None, "UNAVAILABLE")
    assert backend.calls == {"": 1}
    assert "no answer within 0.05 s" in one.source.status().message


async def test_an_open_breaker_spares_the_upstream_and_closes_alone(replica, backend):
    one, keys = await replica(), [f"group-{n}" for n in range(100)]
    await one.read()
    backend.errors = dict.fromkeys(keys, DOWN)
    results = await Loaders(lambda _: None).load_many(one.call, keys)
    assert all(isinstance(result, UpstreamUnavailable) for result in results)
    assert backend.calls.total() == 4
    assert await one.read() == ("old", "STALE")
    await until(lambda: one.source.status().state.name == "FRESH")


@pytest.mark.parametrize("error", [KeyRefused("unknown group"), UpstreamError("no", status=404)])
async def test_refused_keys_leave_the_source_alone(replica, backend, error):
    one, noted = await replica(), []
    backend.errors = dict.fromkeys("abcdef", error)
    *refused, good = await Loaders(noted.append).load_many(one.call, [*"abcdef", "good"])
    assert [type(result) for result in refused] == [UpstreamUnavailable] * 6
    assert (good, noted) == (("old",), [])


async def test_other_hosts_leave_the_source_alone(replica, backend):
    one = await replica()
    agents = one.source.cached_call("agents", tuple[str, ...], backend.fetch, isolated=True)
    backend.errors = dict.fromkeys("abcdef", DOWN)
    await Loaders(lambda _: None).load_many(agents, "abcdef")
    assert await one.read("good") == ("old", "FRESH")


async def test_a_bug_in_an_adapter_is_logged_and_not_shown(replica, backend, caplog):
    one = await replica()
    backend.errors[""] = KeyError("private detail")
    with pytest.raises(UpstreamError, match=r"^its answer could not be read$"):
        await one.call.get()
    assert "private detail" in caplog.text


async def test_an_equal_value_keeps_its_identity_and_is_no_change(replica, backend):
    one = await replica()
    first, changes = await one.call.get(), one.changes
    await one.call.refresh()
    assert await one.call.get() is first
    assert one.changes == changes
    backend.value = "new"
    await one.call.refresh()
    assert one.changes == changes + 1


@pytest.mark.parametrize("after_write", ["refresh", "invalidate"])
async def test_a_slow_read_cannot_undo_a_write(replica, backend, after_write):
    one, gate = await replica(), backend.hold_next()
    slow = asyncio.create_task(one.read())
    await until(lambda: backend.calls)
    backend.value = "new"
    await getattr(one.call, after_write)()
    assert await one.read() == ("new", "FRESH")
    gate.set()
    await slow
    assert await one.read() == ("new", "FRESH")


async def test_a_write_that_cannot_be_read_back_leaves_the_old_value_stale(replica, backend):
    one = await replica()
    await one.read()
    backend.errors[""] = DOWN
    with pytest.raises(UpstreamError):
        await one.call.refresh()
    assert await one.read() == ("old", "STALE")


async def test_the_number_of_keys_is_bounded(replica, backend, monkeypatch):
    monkeypatch.setattr("resolvers.cache.cached_call._MAX_ENTRIES", 3)
    one = await replica()
    for key in ["", "a", "b", "c", "c", "a", ""]:
        await one.read(key)
    assert backend.calls == {"": 1, "a": 2, "b": 1, "c": 1}
