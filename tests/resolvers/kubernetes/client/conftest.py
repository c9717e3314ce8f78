import json
import sys

import pytest

from gateway.demo.objects import node

_RBAC = "rbac.authorization.k8s.io"
_PLUGIN = """\
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
with open(folder / "runs", "a") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=runs)
answers = json.loads((folder / "answers").read_text())
number = len((folder / "runs").read_text().splitlines())
status = answers[min(number, len(answers)) - 1]
print(json.dumps({"apiVersion": os.environ["VERSION"], "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture(scope="session")
def readers_group(shared_api_server):
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": "readers"}}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "readers"},
        "subjects": [{"apiGroup": _RBAC, "kind": "Group", "name": "readers"}],
    }
    shared_api_server.create(
        common | {"kind": "ClusterRole", "rules": [rule]},
        common | {"kind": "ClusterRoleBinding", **binding},
    )


@pytest.fixture
def cluster(api_server, readers_group):
    """A real API server with the one node `only`, which the group `readers` may read."""
    api_server.create(node("only"))
    return api_server


class Plugin:
    """A credential plugin that gives its answers in turn, and then repeats the last."""

    def __init__(self, folder):
        self._folder = folder

    def user(self, *answers, version="v1", **options):
        (self._folder / "answers").write_text(json.dumps(answers))
        version = f"client.authentication.k8s.io/{version}"
        command = {"command": sys.executable, "args": ["-S", "-c", _PLUGIN, str(self._folder)]}
        environment = [{"name": "VERSION", "value": version}]
        return {"exec": {"apiVersion": version, **command, "env": environment, **options}}

    @property
    def runs(self):
        return [json.loads(line) for line in (self._folder / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)
