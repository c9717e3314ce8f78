"""The build hook that puts GraphiQL into the package, so that it works with no internet.

gateway/pages/assets.json pins npm packages, and the checksum of each file that is kept from them.
"""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PINS = "gateway/pages/assets.json"
VENDOR = "gateway/pages/vendor"
# With no network, npm's own retries would hold an installation up for minutes.
_NPM_OPTIONS = ["--prefer-offline", "--ignore-scripts", "--fetch-retries=0", "--loglevel=error"]
_NPM_SECONDS = 120

# Package -> file in it -> checksum, as in a script's `integrity` attribute.
Pins = dict[str, dict[str, str]]


class NotFetched(Exception):
    pass


class GraphiQLHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        pins, vendor = json.loads(Path(self.root, PINS).read_bytes()), Path(self.root, VENDOR)
        try:
            if not _is_complete(vendor, pins):
                _replace(vendor, _fetch(pins))
        except NotFetched as reason:
            if os.environ.get("REQUIRE_GRAPHIQL"):
                raise
            self.app.display_warning(f"GraphiQL will be loaded from a CDN: {reason}")
        else:
            # Git ignores the folder, and so would the build.
            build_data["artifacts"].append(f"/{VENDOR}")


def _is_complete(vendor: Path, pins: Pins) -> bool:
    return all(
        (path := vendor / package / name).is_file() and _checksum(path.read_bytes()) == pinned
        for package, files in pins.items()
        for name, pinned in files.items()
    )


def _fetch(pins: Pins) -> dict[str, bytes]:
    """The bundles hold their dependencies, so the packages are downloaded and not installed."""
    with tempfile.TemporaryDirectory() as folder:
        _npm("pack", *pins, f"--pack-destination={folder}")
        return {
            f"{package}/{name}": _read(Path(folder, _archive_name(package)), name, pinned)
            for package, files in pins.items()
            for name, pinned in files.items()
        }


def _npm(*arguments: str) -> None:
    if (npm := shutil.which("npm")) is None:
        raise NotFetched("npm is not on PATH")
    try:
        command = [npm, *arguments, *_NPM_OPTIONS]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_NPM_SECONDS)
    except subprocess.TimeoutExpired:
        raise NotFetched(f"npm did not finish in {_NPM_SECONDS} seconds") from None
    if done.returncode:
        raise NotFetched(f"npm failed:\n{done.stderr.strip()}")


def _archive_name(package: str) -> str:
    return package.removeprefix("@").replace("/", "-").replace("@", "-") + ".tgz"


def _read(archive: Path, name: str, pinned: str) -> bytes:
    with tarfile.open(archive) as files:
        member = files.extractfile(f"package/{name}")
        content = member.read() if member else b""
    if (found := _checksum(content)) != pinned:
        raise ValueError(f"{name} in {archive.name} has the checksum {found}, not that in {PINS}")
    return content


def _checksum(content: bytes) -> str:
    return "sha384-" + base64.b64encode(hashlib.sha384(content).digest()).decode()


def _replace(vendor: Path, files: dict[str, bytes]) -> None:
    shutil.rmtree(vendor, ignore_errors=True)
    for name, content in files.items():
        (vendor / name).parent.mkdir(parents=True, exist_ok=True)
        (vendor / name).write_bytes(content)
