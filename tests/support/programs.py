"""Finds and runs the real programs that tests need."""

import atexit
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.shared_data import REPOSITORY

_INSTALLED = REPOSITORY / ".tools" / "servers" / "bin"
_HOW = "put it on PATH, or install micromamba, mamba or conda and run `make servers`"
# Nothing holds a port until its server starts, so each test process has ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(15000 + _WORKER, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_ports = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def find_program(name: str, how_to_get: str = _HOW) -> str:
    """Skips the test when the program is missing. Under CI that is a failure."""
    path = shutil.which(name) or shutil.which(name, path=_INSTALLED)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {name}: {how_to_get}")
    return path


def free_port() -> int:
    """Below the range of outgoing connections, so that it is still free after a restart."""
    while True:
        port = next(_ports)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_until(check, what: str, timeout: float = 120):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


class Program:
    """A server process that can be killed, frozen and started again."""

    def __init__(self, command: list, log: Path, is_ready, **options):
        self.log = log
        self._command = [str(word) for word in command]
        self._is_ready = is_ready
        self._options = options
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, _, error, __):
        if error and self._process and (code := self._process.poll()) is not None:
            error.add_note(f"{self._command[0]} had exited with {code}; its log is {self.log}")
        self.stop()

    def start(self):
        if self._process:
            return
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        atexit.register(self.stop)
        try:
            wait_until(self._has_started, f"{self._command[0]}, whose log is {self.log}")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            atexit.unregister(self.stop)

    def freeze(self):
        """Connections stay open and new ones are accepted, but nothing is answered."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _has_started(self):
        assert self._process.poll() is None, self.log.read_text(errors="replace")[-3000:]
        return self._is_ready()
