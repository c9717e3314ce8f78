"""The package works away from the checkout, built from what the image and a git clone hold."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.gateway import Gateway, command_environment
from tests.support.joined_query import until_the_joined_query_is_answered
from tests.support.programs import Program, find_program, free_port
from tests.support.shared_data import REPOSITORY

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def copy_image_sources(folder):
    folder.mkdir()
    admitted = re.findall(r"^!(.+)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    for line in re.findall(
        r"^COPY ([^-].*)", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE
    ):
        for name in line.split()[:-1]:
            assert name in admitted
            if (REPOSITORY / name).is_dir():
                ignored = shutil.ignore_patterns("__pycache__")
                shutil.copytree(REPOSITORY / name, folder / name, ignore=ignored)
            else:
                shutil.copy(REPOSITORY / name, folder)
    return folder


def install(source, target):
    command = [*PIP, "install", *OFFLINE, "--no-compile", "--target", target, source]
    subprocess.run(command, check=True)
    return target


def install_from_wheel(folder):
    sources = copy_image_sources(folder / "sources")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, sources], check=True)
    return install(next(folder.glob("*.whl")), folder / "installed")


def install_from_git(folder):
    sources = copy_image_sources(folder / "sources")
    shutil.copy(REPOSITORY / ".gitignore", sources)
    git = [find_program("git", "install git"), "-c", "user.name=test", "-c", "user.email=test"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        subprocess.run([*git, *arguments], cwd=sources, check=True, capture_output=True)
    return install(f"git+{sources.as_uri()}", folder / "installed")


@pytest.mark.parametrize("installer", [install_from_wheel, install_from_git])
async def test_the_installed_demo_answers_the_joined_query(tmp_path, installer):
    installed, port = installer(tmp_path), free_port()
    # With -S the libraries are found, but not the checkout, which a .pth file there names.
    path = os.pathsep.join([str(installed), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", installed / "bin" / "fleetgraph", "demo", "--port", port]
    log, gateway = tmp_path / "log", Gateway(f"http://127.0.0.1:{port}")
    options = {"env": command_environment({"PYTHONPATH": path}), "cwd": tmp_path}
    with Program(command, log, lambda: gateway.url in log.read_text(), **options):
        async with gateway.client:
            await until_the_joined_query_is_answered(gateway)


@pytest.mark.parametrize(
    ("lock", "extras"), [("requirements.lock", []), ("requirements-dev.lock", ["dev"])]
)
def test_the_lock_files_satisfy_pyproject_and_name_no_address(lock, extras):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = [text for extra in extras for text in project["optional-dependencies"][extra]]
    text = (REPOSITORY / lock).read_text()
    pinned = dict(re.findall(r"^(\S+)==(\S+)", text, re.MULTILINE))
    for requirement in map(Requirement, project["dependencies"] + wanted):
        version = pinned.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"run `make lock` for {requirement}"
    assert "://" not in text
