"""Runs scripts in tests/clients, where npm installs the real JavaScript clients."""

import asyncio
import fcntl
import functools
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
    # The file by which the Makefile knows, too.
    stamp, locked = CLIENTS / "node_modules" / ".package-lock.json", CLIENTS / "package-lock.json"
    with locked.open("rb") as lock:
        # Parallel test workers install once between them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.stat().st_mtime < locked.stat().st_mtime:
            command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            done = subprocess.run(command, cwd=CLIENTS, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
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


def use_packages_in(folder):
    """Lets scripts in another folder import the installed packages. Returns the path of `node`."""
    node = installed_node()
    (folder / "node_modules").symlink_to(CLIENTS / "node_modules")
    return node
