"""Lays variables and flags over the file, and words what is wrong with the result."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.settings.model import Settings
from gateway.settings.tree import KeyPath, Tree, spell
from gateway.settings.yaml_text import read_flow, read_yaml
from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text
from resolvers.upstreams.registry import FLEET_ADAPTERS

_DEFAULT_FILES = (Path("fleetgraph.yaml"), Path("fleetgraph.yml"))
_DEFAULT_CLUSTER = "default"
_PREFIX = "FLEETGRAPH_"
_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": "should be a block of keys",
    "dict_type": "should be a block of keys",
    "tuple_type": "should be a list, such as [a, b]",
    "list_type": "should be a list, such as [a, b]",
    "string_type": "should be text",
    "bool_parsing": "should be true or false",
    "int_parsing": "should be a whole number",
    "too_short": "should not be empty",
    "string_too_short": "should not be empty",
}


def load_settings(
    file: Path | None = None,
    *,
    preset: dict[str, Any] | None = None,
    saved: Sequence[Path] = (),
    context: str | None = None,
    flags: Mapping[str, object] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """`preset` stands in for a file. `flags` are keys of `server`, None where not given."""
    if file is None and preset is None:
        # Path.exists would raise in a folder that we may not search.
        file = next(filter(os.path.exists, _DEFAULT_FILES), None)
    tree = read_yaml(read_text(file), str(file), environment) if file else Tree(preset)
    _apply_variables(tree, environment)
    for key, value in (flags or {}).items():
        if value is not None:
            tree.override(("server", key), value, f"--{key}")
    if saved:
        _read_default_cluster_from(saved, tree)
    elif context is not None:
        if tree.values.get("clusters") is not None:
            # Added to them, it could be one of them, and be counted twice.
            raise SettingsError(
                "--context: the settings list clusters; set kubernetes.context there"
            )
        cluster = {"name": _DEFAULT_CLUSTER, "kubernetes": {"context": context}}
        tree.override(("clusters", 0), cluster, "--context")
    elif tree.values.get("clusters") is None and not _has_fleet_wide_upstream(tree):
        tree.values["clusters"] = [{"name": _DEFAULT_CLUSTER, "kubernetes": {}}]
    return _validate(tree, file)


def _has_fleet_wide_upstream(tree: Tree) -> bool:
    return any(tree.values.get(adapter.key) for adapter in FLEET_ADAPTERS)


def _apply_variables(tree: Tree, environment: Mapping[str, str]) -> None:
    given = {_path_of(name): name for name in environment if name.startswith(_PREFIX)}
    # Blocks before their keys, and item 2 before item 10.
    for path in sorted(given, key=lambda path: [str(key).zfill(9) for key in path]):
        name, text = given[path], environment[given[path]].strip()
        # Kubernetes sets FLEETGRAPH_PORT and the like for a Service of that name.
        if not text or (len(path) == 1 and path[0] not in Settings.model_fields):
            continue
        is_flow = text[0] + text[-1] in ("[]", "{}")
        tree.override(path, read_flow(text, name) if is_flow else text, name)


def _path_of(variable: str) -> KeyPath:
    keys = variable.removeprefix(_PREFIX).lower().split("__")
    return tuple(int(key) if key.isdecimal() else key for key in keys)


def _read_default_cluster_from(saved: Sequence[Path], tree: Tree) -> None:
    clusters = tree.values.get("clusters")
    names = [isinstance(given, dict) and given.get("name") for given in clusters or ()]
    index = names.index(_DEFAULT_CLUSTER) if _DEFAULT_CLUSTER in names else len(names)
    files = [str(Path(os.path.expanduser(path)).absolute()) for path in saved]
    tree.override(("clusters", index, "name"), _DEFAULT_CLUSTER, "--from")
    tree.override(("clusters", index, "kubernetes"), {"files": files}, "--from")


def _validate(tree: Tree, file: Path | None) -> Settings:
    folder = file.absolute().parent if file else Path()
    try:
        return Settings.model_validate(tree.values, context={"folder": folder})
    except ValidationError as failure:
        errors = failure.errors(include_input=False)
    # A list whose only item is wrong is also reported as too short.
    holders = {error["loc"][:length] for error in errors for length in range(len(error["loc"]))}
    kept = [
        error for error in errors if error["type"] != "too_short" or error["loc"] not in holders
    ]
    raise SettingsError("\n".join(_describe(error, tree, file) for error in kept))


def _describe(error: ErrorDetails, tree: Tree, file: Path | None) -> str:
    path = error["loc"]
    problem = _PLAIN_WORDS.get(error["type"]) or re.sub(r"^(Value error,|Input) ", "", error["msg"])
    unknown = re.match(r"unknown key '([^']*)'", problem)
    place = tree.place_of((*path, unknown[1]) if unknown else path) or str(file or "")
    return ": ".join(filter(None, (place, spell(path), problem)))
