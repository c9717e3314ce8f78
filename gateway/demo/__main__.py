"""The child's side of `upstreams_in_child`."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from gateway.demo.size import FleetSize


def _end_with_parent(folder: str) -> None:
    """In a thread, so that it also works while a large fleet is being generated."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


async def _serve(size: FleetSize, seed: int, folder: Path) -> None:
    from gateway.demo.standalone import generate

    upstreams = generate(size, seed)
    async with upstreams.running(folder):
        print(json.dumps(upstreams.settings), flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="fleetgraph-") as own_folder:
        threading.Thread(target=_end_with_parent, args=[own_folder], daemon=True).start()
        given_size = FleetSize(**json.loads(sys.argv[1]))
        asyncio.run(_serve(given_size, int(sys.argv[2]), Path(own_folder)))
