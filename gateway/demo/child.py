"""Runs the simulators in a child process, so that they take nothing from the gateway's core."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from gateway.demo.size import FleetSize
from resolvers.core.errors import SettingsError


@contextmanager
def upstreams_in_child(
    size: FleetSize, *, seed: int = 0, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[dict[str, Any]]:
    """Yields the gateway's settings. The child ends when its input closes, however that happens."""
    with subprocess.Popen(
        # -P: a folder named `gateway` in the working directory is not ours.
        [sys.executable, "-P", "-m", "gateway.demo", json.dumps(asdict(size)), str(seed)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # Out of reach of Ctrl-C, so that the gateway has stopped before its upstreams do.
        start_new_session=True,
    ) as child:
        meanwhile()
        assert child.stdout is not None
        if not (announcement := child.stdout.readline()):
            raise SettingsError(f"the simulated upstreams ended with status {child.wait()}")
        yield json.loads(announcement)
