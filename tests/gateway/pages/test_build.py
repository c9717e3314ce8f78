import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.gateway import ROOT
from tests.support.programs import find_program

VENDOR = "gateway/pages/vendor/"
NO_NPM = {"PATH": ""}


@pytest.fixture
def checkout(tmp_path):
    """As much of a fresh clone as the pages' part of the build reads."""
    folder = tmp_path / "checkout"
    made = shutil.ignore_patterns("vendor", "__pycache__")
    shutil.copytree(ROOT / "gateway/pages", folder / "gateway/pages", ignore=made)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def npm():
    find_program("npm", "install Node.js, with npm")


def build(folder, target, environment=None):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target]
    environment = os.environ | {"REQUIRE_GRAPHIQL": ""} | (environment or {})
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def files_in_wheel(folder):
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        return set(wheel.namelist())


def test_graphiql_and_its_licences_pass_through_the_sdist_into_the_wheel(checkout, tmp_path, npm):
    done = build(checkout, "sdist", {"REQUIRE_GRAPHIQL": "1"})
    assert done.returncode == 0, done.stderr
    shutil.unpack_archive(next(checkout.glob("dist/*.tar.gz")), tmp_path)
    unpacked = next(tmp_path.glob("fleetgraph-*"))
    assert build(unpacked, "wheel", NO_NPM).returncode == 0
    assert files_in_wheel(unpacked) >= {
        f"{VENDOR}graphiql@4.1.2/dist/index.umd.js",
        f"{VENDOR}graphiql@4.1.2/LICENSE",
        f"{VENDOR}@graphiql/plugin-explorer@4.0.6/dist/style.css",
        f"{VENDOR}react@18.3.1/LICENSE",
    }


def test_without_npm_the_wheel_has_only_our_own_files(checkout):
    done = build(checkout, "wheel", NO_NPM)
    assert "GraphiQL will be loaded from a CDN: npm is not on PATH" in done.stderr
    files = files_in_wheel(checkout)
    assert {"gateway/pages/static/overview.js", "gateway/pages/examples/01-free.graphql"} <= files
    assert not any(name.startswith(VENDOR) for name in files)


def test_a_build_can_insist_on_graphiql(checkout):
    done = build(checkout, "wheel", NO_NPM | {"REQUIRE_GRAPHIQL": "1"})
    assert done.returncode != 0
    assert "npm is not on PATH" in done.stderr


def test_a_file_that_differs_from_its_pin_stops_the_build(checkout, npm):
    pins = {"react@18.3.1": {"LICENSE": "sha384-of-something-else"}}
    (checkout / "gateway/pages/assets.json").write_text(json.dumps(pins))
    done = build(checkout, "wheel")
    assert done.returncode != 0
    assert "LICENSE in react-18.3.1.tgz has the checksum sha384-" in done.stderr
    assert not (checkout / VENDOR).exists()
