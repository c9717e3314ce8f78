"""Runs the compose file's own commands, settings and health checks as local processes."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
import redis

from tests.support.gateway import COMMAND, Gateway, command_environment, eventually
from tests.support.joined_query import until_the_joined_query_is_answered
from tests.support.programs import Program, find_program, free_port
from tests.support.shared_data import REPOSITORY


@pytest.fixture(scope="module")
def services():
    command = [find_program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=REPOSITORY))["services"]


def test_only_the_gateway_is_published_and_only_on_loopback(services):
    published = [
        (name, port["host_ip"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert published == [("gateway", "127.0.0.1", 8000)]


def test_the_image_runs_as_the_user_who_owns_the_shared_volume():
    user = re.search(r"^USER (\d+)", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE)[1]
    assert int(user) != 0
    assert f"uid={user}," in (REPOSITORY / "docker-compose.yml").read_text()


class Host:
    """Stands for the engine: every address becomes loopback, and every port a free one."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {"8000": free_port(), "6379": free_port(), "9100": 0}
        self._words = dict.fromkeys(("0.0.0.0", "upstreams"), "127.0.0.1")
        self._words |= {"//redis:": "//127.0.0.1:", "/simulated": str(folder)}
        self._words |= {inner: str(outer) for inner, outer in self.ports.items()}

    def run(self, name, service):
        command = [self._local(word) for word in service["command"]]
        if "build" in service:
            command = [*COMMAND, *command]
        else:
            command = [*self._program(command), "--bind", "127.0.0.1"]
        variables = {key: self._local(text) for key, text in service.get("environment", {}).items()}
        check = self._program([self._local(word) for word in service["healthcheck"]["test"][1:]])
        environment = command_environment(variables)
        return Program(
            command,
            self.folder / f"{name}.log",
            lambda: subprocess.run(check, capture_output=True).returncode == 0,
            env=environment,
            cwd=self.folder,
        )

    def _local(self, text):
        pattern = "|".join(map(re.escape, self._words))
        return re.sub(pattern, lambda match: self._words[match[0]], text)

    def _program(self, command):
        return [
            sys.executable if command[0] == "python" else find_program(command[0]),
            *command[1:],
        ]


async def test_the_services_together_answer_the_joined_query(services, tmp_path):
    host = Host(tmp_path)
    gateway = Gateway(f"http://127.0.0.1:{host.ports['8000']}")
    with ExitStack() as running, redis.Redis("127.0.0.1", host.ports["6379"]) as cache:
        for name in (*services["gateway"]["depends_on"], "gateway"):
            running.enter_context(host.run(name, services[name]))
        async with gateway.client:
            await until_the_joined_query_is_answered(gateway)
        await eventually(lambda: cache.dbsize() > 0)
