"""`docker run --user` gives a user with no name and no home, in a folder that is not theirs."""

import json
import os
import re
import subprocess

import httpx
import pytest

from gateway.demo.objects import node
from tests.support.gateway import COMMAND, command_environment
from tests.support.programs import Program, find_program, free_port
from tests.support.shared_data import REPOSITORY


@pytest.fixture
def stranger(tmp_path):
    """Begins a command that runs as such a user, in a folder that it may not search."""
    unshare = [
        find_program("unshare", "install util-linux"),
        "--map-user=54321",
        "--map-group=54321",
    ]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    (folder := tmp_path / "closed").mkdir()
    yield [*unshare, "sh", "-c", 'cd "$0" && chmod 0 . && exec "$@"', folder, *COMMAND]
    os.chmod(folder, 0o700)


def homeless(**variables):
    given = command_environment(variables)
    return {name: given[name] for name in given.keys() - {"HOME", "USER", "LOGNAME"}}


def test_serve_starts(stranger, tmp_path):
    (saved := tmp_path / "saved.json").write_text(json.dumps(node("a")))
    log, port = tmp_path / "log", free_port()
    command = [*stranger, "serve", "--from", saved, "--port", port]
    with (
        Program(command, log, lambda: "http://" in log.read_text(), env=homeless()),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        assert client.get("/healthz").is_success
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    "variables",
    [
        {"KUBECONFIG": "~/config"},
        {"FLEETGRAPH_CLUSTERS": "[{name: a, kubernetes: {files: [~/config]}}]"},
    ],
)
def test_a_path_in_no_home_is_named(stranger, variables):
    result = subprocess.run(
        [*stranger, "serve", "--port", "0"],
        env=homeless(**variables),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert result.returncode == 2, result.stderr
    assert "~/config" in result.stderr


def test_any_user_may_enter_the_images_working_folder():
    text = (REPOSITORY / "Dockerfile").read_text()
    assert f"chmod 755 {re.findall(r'^WORKDIR (.+)', text, re.MULTILINE)[-1]}" in text
