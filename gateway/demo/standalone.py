"""The simulators as a process of their own, which leaves settings in a folder for a gateway."""

import asyncio
import gc
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from gateway.demo.objects import Json
from gateway.demo.serving import LOOPBACK
from gateway.demo.size import FleetSize
from gateway.demo.upstreams import Upstreams
from resolvers.core.errors import SettingsError

_SETTINGS = "fleetgraph.yaml"
_HEADING = b"# Written by `fleetgraph simulate`, and valid for as long as it runs.\n"
_ANY_ADDRESS = {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}


async def simulate(
    size: FleetSize,
    folder: Path,
    *,
    host: str = LOOPBACK,
    advertise: str | None = None,
    first_port: int = 0,
    seed: int = 0,
) -> None:
    """Until SIGINT or SIGTERM. The settings file exists only while every simulator listens."""
    path = _settings_path(folder)
    upstreams = generate(size, seed)
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    advertise = advertise or _ANY_ADDRESS.get(host, host)
    async with upstreams.running(path.parent, host, advertise, first_port):
        with _published(upstreams.settings, path):
            print(
                f"simulating {size.nodes} nodes and {size.pods} pods; settings: {path}", flush=True
            )
            await stopped.wait()


def generate(size: FleetSize, seed: int) -> Upstreams:
    # The collector would walk the growing fleet again and again, and later stall every stream.
    gc.disable()
    try:
        return Upstreams(size, seed)
    finally:
        gc.freeze()
        gc.enable()


def _settings_path(folder: Path) -> Path:
    path = folder.expanduser().absolute() / _SETTINGS
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        foreign = path.exists() and not path.read_bytes().startswith(_HEADING)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise SettingsError(f"cannot write to {path.parent}: {cause}") from None
    if foreign:
        raise SettingsError(f"{path} holds other settings, which would be lost; use another --dir")
    return path


@contextmanager
def _published(settings: Json, path: Path) -> Iterator[None]:
    # Renamed into place, since others start as soon as they see it.
    draft = path.with_name(f".{path.name}.simulated")
    draft.write_bytes(_HEADING + yaml.safe_dump(settings, sort_keys=False).encode())
    draft.replace(path)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
