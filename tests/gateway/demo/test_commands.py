"""`fleetgraph demo` and `fleetgraph simulate`, as real processes."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.gateway import COMMAND, command_environment, command_serving, eventually
from tests.support.joined_query import (
    JOINED_QUERY,
    MANAGED_CLUSTERS,
    expected_pools,
    managed_clusters,
    until_the_joined_query_is_answered,
)
from tests.support.programs import free_port


def run(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    environment = command_environment()
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@contextmanager
def started(*arguments, **variables):
    """Once it has printed its line. It leads a process group, as in a terminal."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=command_environment(variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def the_one_complaint(result):
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    return line


async def test_the_demo_answers_moves_and_ends_cleanly_on_ctrl_c(tmp_path):
    async def newest_pod():
        order = "orderBy: {field: CREATED_AT, descending: true}"
        return await demo.data(f"{{ pods({order}, first: 1) {{ items {{ id }} }} }}")

    async def another_pod_has_come():
        return await newest_pod() != first

    temporary = {"TMPDIR": str(tmp_path)}
    async with command_serving(["demo", "--port", "0"], environment=temporary) as demo:
        await until_the_joined_query_is_answered(demo)
        first = await newest_pod()
        await eventually(another_pod_has_come, interval=0.2)
        assert list(tmp_path.iterdir())
        demo.process.send_signal(signal.SIGINT)
        assert await demo.process.wait() == 0
        assert "Traceback" not in demo.log_text()
    assert list(tmp_path.iterdir()) == []


def test_the_simulators_end_when_the_demo_is_killed(tmp_path):
    with started("demo", "--port", 0, "--nodes", 3, TMPDIR=str(tmp_path)) as demo:
        assert list(tmp_path.iterdir())
        demo.kill()
        # The child shares this pipe, so it closes only when both have ended.
        demo.communicate(timeout=60)
    assert list(tmp_path.iterdir()) == []


async def test_query_and_check_read_what_simulate_serves(tmp_path, upstreams):
    folder = tmp_path / "not yet"
    settings = folder / "fleetgraph.yaml"
    with started("simulate", "--dir", folder, "--port", 0, "--pod-events", 0) as simulation:
        answer = run("query", "--config", settings, JOINED_QUERY)
        check = run("check", "--config", settings)
        os.killpg(simulation.pid, signal.SIGINT)
        assert simulation.communicate(timeout=60) == ("", "")
    assert (simulation.returncode, list(folder.iterdir())) == (0, [])

    assert (answer.returncode, answer.stderr) == (0, "")
    data = json.loads(answer.stdout)["data"]
    # The same seed gives the same fleet in this process.
    pools = expected_pools(upstreams, "prod") + expected_pools(upstreams, "research")
    assert data["pools"]["items"] == pools
    assert managed_clusters(data) == MANAGED_CLUSTERS

    states = dict(line.split()[:2] for line in check.stdout.splitlines()[1:])
    assert (check.returncode, set(states.values())) == (0, {"FRESH", "OK"})
    assert states.keys() >= {"prod/kubeblocks", "research/pools", "edge/bacalhau"}


def test_a_taken_port_stops_the_demo():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = the_one_complaint(run("demo", "--port", port))
    assert f"port {port}: Address already in use" in line


def test_a_taken_grpc_port_stops_the_simulation(tmp_path):
    first_provider = 5
    with socket.create_server(("127.0.0.1", port := free_port())):
        result = run("simulate", "--dir", tmp_path, "--port", port - first_provider)
    assert "Address already in use; choose another with --port" in the_one_complaint(result)
    assert list(tmp_path.iterdir()) == []


def test_simulate_keeps_settings_that_it_did_not_write(tmp_path):
    own = tmp_path / "fleetgraph.yaml"
    own.write_text("writes: false\n")
    assert "holds other settings" in the_one_complaint(run("simulate", "--dir", tmp_path))
    assert own.read_text() == "writes: false\n"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--nodes", 0], "--nodes should be 1 to 50000, not 0"),
        (["--nodes", 2, "--pods", 500], "--pods should be 0 to 160 (80 for each node), not 500"),
    ],
)
def test_an_impossible_size_is_named(tmp_path, flags, complaint):
    line = the_one_complaint(run("simulate", "--dir", tmp_path, *flags))
    assert line == f"fleetgraph: {complaint}"
