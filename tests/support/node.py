"""Runs scripts in tests/clients, where npm installs the real JavaScript clients."""

import asyncio
import fcntl
import functools
import hashlib
import json
import subprocess
from pathlib import Path

from tests.support.programs import find_program

CLIENTS = Path(__file__).parents[1] / "clients"
_HOW_TO_GET = "install Node.js 20 or later, with npm"


@functools.cache
def installed_node():
    """The path of `node`, once the locked packages are there. Skips without npm, but not in CI."""
    npm, node = find_program("npm", _HOW_TO_GET), find_program("node", _HOW_TO_GET)
    stamp = CLIENTS / "node_modules" / ".installed"
    with (CLIENTS / "package-lock.json").open("rb") as lock:
        # Parallel test workers install once between them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = hashlib.sha256(lock.read()).hexdigest()
        if not stamp.exists() or stamp.read_text() != wanted:
            command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            done = subprocess.run(command, cwd=CLIENTS, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            stamp.write_text(wanted)
    return node


async def run_script(name, *arguments, timeout=120):
    """Returns the JSON that the script prints."""
    node = await asyncio.to_thread(installed_node)
    done = await asyncio.to_thread(
        subprocess.run,
        [node, name, *map(str, arguments)],
        cwd=CLIENTS,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr or done.stdout
    return json.loads(done.stdout)
