"""Background tasks fail loudly, and those that should go on are started again."""

import asyncio

from prometheus_client import REGISTRY

from resolvers.core.tasks import Tasks
from tests.support.clock import ManualClock
from tests.support.gateway import eventually


def failures(name):
    return REGISTRY.get_sample_value("fleetgraph_task_failures_total", {"task": name})


async def test_a_supervised_task_is_restarted_with_backoff_until_it_returns():
    clock, runs = ManualClock(), []

    async def work():
        runs.append(len(runs))
        clock.advance(60 if len(runs) == 9 else 0)
        if len(runs) < 10:
            raise KeyError

    task = Tasks(clock).supervise(work, "flaky")
    await eventually(clock.ticking(task.done, seconds=30), interval=0)
    # The ninth run lasted, so its failure counts as a first one.
    assert clock.sleeps == [0.5, 1, 2, 4, 8, 16, 30, 30, 0.5]
    assert failures("flaky") == 9


async def test_a_task_that_runs_once_is_logged_and_counted(caplog):
    async def work():
        raise KeyError("lost")

    (tasks := Tasks()).spawn(work(), "once")
    await tasks.wait()
    assert failures("once") == 1
    assert "KeyError: 'lost'" in caplog.text


async def test_closing_ends_a_task_that_waits_for_its_restart():
    async def work():
        raise KeyError

    task = (tasks := Tasks(ManualClock())).supervise(work, "waiting")
    await asyncio.sleep(0)
    await tasks.close()
    assert task.cancelled()
