"""Fairness, by the order and number of turns. The clock moves only when a test's work moves it."""

import asyncio
from collections import Counter
from itertools import groupby

import pytest

from resolvers.core import time_slice
from resolvers.core.time_slice import SLICE_SECONDS, TURNS_BETWEEN_SLICES, TimeSlice

WHOLE_SLICE = 1.1 * SLICE_SECONDS


class Loop:
    def __init__(self):
        self.now, self.order, self.tasks = 0.0, [], []

    def start(self, caller, steps, *, name=None, seconds=WHOLE_SLICE, large=False):
        async def operation():
            own = TimeSlice(caller)
            if large:
                await own.pause()
                own.mark_large()
            for _ in range(steps):
                await own.pause()
                self.now += seconds
                self.order.append(name or caller)
            own.finish()

        self.tasks.append(asyncio.create_task(operation()))
        return self.tasks[-1]

    async def turn(self, count, *, seconds=0.0):
        """As the mirror does, or an upstream call."""
        for _ in range(count):
            self.now += seconds
            self.order.append("turn")
            await asyncio.sleep(0)

    async def after(self, steps):
        """Takes the next steps out of the order."""
        while len(self.order) < steps:  # noqa: ASYNC110
            await asyncio.sleep(0)
        taken, self.order = self.order, []
        return taken


@pytest.fixture
async def loop(monkeypatch):
    loop = Loop()
    monkeypatch.setattr(time_slice, "perf_counter", lambda: loop.now)
    yield loop
    for task in loop.tasks:
        task.cancel()
    await asyncio.gather(*loop.tasks, return_exceptions=True)


@pytest.mark.parametrize("operations", [1, 100])
async def test_a_hundred_operations_delay_another_caller_as_little_as_one(loop, operations):
    for _ in range(operations):
        loop.start("greedy", 1000)
    await loop.after(5)
    await loop.start("other", 10)
    assert Counter(loop.order)["greedy"] in (9, 10)


async def test_callers_take_turns_whatever_their_number_of_operations(loop):
    for caller, operations in {"a": 50, "b": 5, "c": 1}.items():
        for _ in range(operations):
            loop.start(caller, 1000)
    await loop.after(5)
    assert Counter(await loop.after(60)) == {"a": 20, "b": 20, "c": 20}


@pytest.mark.parametrize("steps", [1, 50])
async def test_operations_that_arrive_together_share_one_slice_in_that_turn(loop, steps):
    for _ in range(100):
        loop.start("greedy", steps, seconds=0.6 * SLICE_SECONDS)
    await loop.turn(2)
    assert loop.order == ["turn", "greedy", "greedy", "turn"]


async def test_what_needs_many_short_turns_waits_for_few_slices(loop):
    for _ in range(100):
        loop.start("greedy", 1000)
    await loop.after(5)
    await loop.turn(5 * TURNS_BETWEEN_SLICES)
    assert Counter(loop.order)["greedy"] in (4, 5)


async def test_a_busy_mirror_and_heavy_work_get_half_of_the_time_each(loop):
    for caller in range(20):
        loop.start(str(caller), 1000, name="heavy")
    await loop.after(5)
    await loop.turn(200, seconds=WHOLE_SLICE / 10)
    runs = [(name, len(list(run))) for name, run in groupby(loop.order)][1:-1]
    assert len(runs) > 20
    assert all(count == 1 if name == "heavy" else 9 <= count <= 12 for name, count in runs), runs


async def test_a_short_operation_does_not_wait_behind_its_own_callers_long_ones(loop):
    for _ in range(50):
        loop.start("local", 1000, name="long")
    await loop.after(120)
    await loop.start("local", 2, name="short")
    assert Counter(loop.order)["long"] <= 2


async def test_a_stream_of_short_operations_does_not_starve_a_long_one(loop):
    long = loop.start("local", 10, name="long")
    for _ in range(200):
        loop.start("local", 1, name="short")
    await long
    assert Counter(loop.order)["short"] < 25


async def test_a_small_operation_neither_suspends_nor_schedules_anything(loop, monkeypatch):
    def run_small_ones():
        with monkeypatch.context() as patch:
            for name in ("call_soon", "call_at", "create_task"):
                patch.setattr(asyncio.get_running_loop(), name, None)
            for _ in range(500):
                own = TimeSlice("greedy")
                with pytest.raises(StopIteration):
                    own.pause().send(None)
                loop.now += 0.0002
                own.finish()

    run_small_ones()
    for _ in range(100):
        loop.start("greedy", 1000)
    await loop.after(5)
    run_small_ones()


async def test_a_callers_large_answers_are_built_in_turn_and_anothers_gets_a_place(loop):
    greedy = [loop.start("greedy", 5, name=number, large=True) for number in range(30)]
    await loop.after(12)
    await loop.start("other", 5, large=True)
    assert len(loop.order) <= 11
    await asyncio.gather(*greedy)
    begun, most = Counter(), 0
    for name in loop.order:
        begun[name] += 1
        if begun[name] == 1:
            most = max(most, sum(n in range(5, 30) and begun[n] < 5 for n in begun))
    assert most == 1


async def test_cancelled_operations_give_up_their_places(loop):
    gone = [loop.start("a", 1000, large=number % 2 == 0) for number in range(40)]
    staying = loop.start("a", 3, name="staying", large=True)
    await loop.after(5)
    for task in gone:
        task.cancel()
    await staying
    assert loop.order == ["staying"] * 3
    await loop.turn(2 * TURNS_BETWEEN_SLICES)
    assert asyncio.get_running_loop() not in time_slice._schedulers
