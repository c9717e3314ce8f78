"""The settings file and the Python API are promises, and the manual describes all of them."""

import re
from pathlib import Path
from typing import get_args, get_origin

import yaml
from pydantic import BaseModel, SecretStr, TypeAdapter

import gateway
import resolvers
import schema
from gateway import Settings, load_settings
from tests.support.gateway import ROOT

EVERY_KEY = Path(__file__).with_name("every_key.yaml")
SECRET = "s3cret-s3cret-s3cret"
MANUAL = (ROOT / "docs/configuration.md").read_text()


def fields_of(model, prefix=""):
    """Each key that holds a value, spelled as `clusters[].pools.url`."""
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        block = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if block is None:
            yield prefix + name, field
        else:
            mark = "[]" if get_origin(field.annotation) is tuple else ""
            yield from fields_of(block, f"{prefix}{name}{mark}.")


FIELDS = dict(fields_of(Settings))
# They take the place of redis.url, so no file can have both.
SENTINEL_KEYS = {key for key in FIELDS if key.startswith("redis.sentinel.")}


def values_in(given, key=""):
    if key in FIELDS:
        yield key, given
    elif isinstance(given, dict):
        for name, value in given.items():
            yield from values_in(value, f"{key}.{name}".lstrip("."))
    else:
        for item in given:
            yield from values_in(item, f"{key}[]")


def plain(value):
    """As it would be written in the file."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(map(plain, value))
    if isinstance(value, SecretStr):
        return value.get_secret_value().replace(SECRET, "${SECRET}")
    return str(value.relative_to(EVERY_KEY.parent)) if isinstance(value, Path) else value


def test_a_file_with_every_key_keeps_its_meaning():
    settings = load_settings(EVERY_KEY, environment={"SECRET": SECRET})
    written = yaml.safe_load(EVERY_KEY.read_text())
    assert {key for key, _ in values_in(written)} == set(FIELDS) - SENTINEL_KEYS
    written["server"] |= {"shutdown_delay": 5, "shutdown_timeout": 60}
    written["cache"] |= {"ttl": 0.5, "max_stale": 5400}
    written["mirror"] |= {"watch_timeout": 30, "list_timeout": 60}
    written["limits"] |= {"operation_time": 10}
    assert plain(settings.model_dump(exclude_unset=True)) == written
    assert SECRET not in repr(settings)


def test_every_sentinel_key_keeps_its_meaning():
    sentinel = {"addresses": ["s1:26379"], "service": "main", "password": "${SECRET}", "tls": True}
    written = {"redis": {"sentinel": sentinel | {"username": "app", "database": 1}}}
    assert {key for key, _ in values_in(written)} == SENTINEL_KEYS
    assert (
        plain(Settings.model_validate(written).redis.model_dump(exclude_unset=True))
        == written["redis"]
    )


def documented_defaults():
    """A heading such as "### `server`" begins the keys of the rows under it."""
    block = ""
    for line in MANUAL.splitlines():
        if line.startswith("#"):
            block = "".join(f"{name}." for name in re.findall(r"^#+ `(\S+)`$", line))
        elif row := re.match(r"\| `([a-z_.\[\]]+)` \| (Required|None|`[^`]*`) \|", line):
            yield block + row[1], row[2]


def test_the_manual_gives_every_key_with_its_default():
    documented = dict(documented_defaults())
    assert documented.keys() == FIELDS.keys()
    for key, field in FIELDS.items():
        if field.is_required() or field.default is None:
            assert documented[key] == ("Required" if field.is_required() else "None"), key
        else:
            written = yaml.safe_load(documented[key].strip("`"))
            read = TypeAdapter(field.rebuild_annotation()).validate_python(written)
            assert read == field.get_default(call_default_factory=True), key


def test_the_example_in_the_manual_loads(tmp_path):
    (tmp_path / "f.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    settings = load_settings(tmp_path / "f.yaml", environment={"CI_TOKEN": SECRET})
    assert [cluster.name for cluster in settings.clusters] == ["prod", "research"]


def test_the_python_api_is_these_names():
    exported = {
        package.__name__: [
            getattr(package, name).__name__ for name in vars(package).get("__all__", ())
        ]
        for package in (gateway, schema, resolvers)
    }
    assert exported == {
        "gateway": ["Settings", "SettingsError", "create_app", "load_settings"],
        "schema": ["build_schema"],
        "resolvers": [],
    }
