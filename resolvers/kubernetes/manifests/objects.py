"""The objects in a manifest's text, and the line of a place in it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import yaml

from resolvers.kubernetes.documents import describe_yaml_error, looks_like_json, split_json
from resolvers.kubernetes.manifests.field import UNRENDERED, Field, ManifestError
from resolvers.kubernetes.yaml_to_json import AliasesTooLarge, Loader, yaml_to_json

MOST_CHARACTERS = 2**20
_MOST_OBJECTS = 2_000
_MOST_LISTS_DEEP = 4
# Outside comments and quotes, where no YAML that Kubernetes takes has them.
_TEMPLATE_ACTION = re.compile(r"""[^#"']*?\{[{%]""")


class Object(NamedTuple):
    group: str
    version: str
    kind: str
    root: Field

    @property
    def metadata(self) -> Field:
        return self.root["metadata"]


def read_objects(text: str) -> list[Object]:
    if len(text) > MOST_CHARACTERS:
        raise ManifestError(f"it has over {MOST_CHARACTERS:,} characters; give only the workload")
    documents = (Field(value, number) for number, value in enumerate(_documents(text), 1))
    found = (each for document in documents for each in _objects(document))
    objects = list(islice(found, _MOST_OBJECTS + 1))
    if len(objects) > _MOST_OBJECTS:
        raise ManifestError(f"it has over {_MOST_OBJECTS:,} objects; give only the workload")
    return objects


def _documents(text: str) -> list[Any]:
    try:
        return list(map(msgspec.json.decode, _as_json(text)))
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
        raise ManifestError(_unrendered(text, error.lineno) or problem) from None
    except yaml.YAMLError as error:
        if "nesting depth" in str(getattr(error, "problem", "")):
            raise ManifestError("it is nested too deeply") from None
        mark = getattr(error, "problem_mark", None)
        unrendered = mark and _unrendered(text, mark.line + 1)
        raise ManifestError(unrendered or describe_yaml_error(error, text)) from None
    except AliasesTooLarge as error:
        raise ManifestError(str(error)) from None
    except RecursionError:
        raise ManifestError("it is nested too deeply") from None
    except (TypeError, ValueError):
        raise ManifestError("it holds a number or a character that JSON has no form for") from None


def _as_json(text: str) -> list[bytes]:
    if not looks_like_json(text):
        return _from_yaml(text)
    try:
        return list(split_json(text))
    except json.JSONDecodeError:
        # YAML may begin with a brace too.
        with suppress(yaml.YAMLError):
            return _from_yaml(text)
        raise


def _from_yaml(text: str) -> list[bytes]:
    return list(yaml_to_json(text, copied_bytes=min(10 * len(text) + 2**16, 2**21)))


def _unrendered(text: str, failed_line: int) -> str | None:
    """The parser may fail a line or two after the cause."""
    first = max(failed_line - 2, 1)
    for number, line in enumerate(text.split("\n")[first - 1 : failed_line], first):
        if _TEMPLATE_ACTION.match(line):
            return f"line {number}: {UNRENDERED}"
    return None


def _objects(field: Field, depth: int = 0, of_list: Object | None = None) -> Iterator[Object]:
    if depth > _MOST_LISTS_DEEP:
        raise field.error("has lists that are nested too deeply")
    if isinstance(field.value, list):
        for item in filter(None, field.items()):
            yield from _objects(item, depth + 1, of_list)
        return
    if not isinstance(field.value, dict):
        raise field.error("is not a Kubernetes object; give the manifest's text")
    # The API server sends a list's items without a type of their own.
    if of_list and of_list.kind != "List" and not field["kind"]:
        yield of_list._replace(kind=of_list.kind.removesuffix("List"), root=field)
        return
    kind = field["kind"].required().text()
    is_list = kind.endswith("List") and "items" in field.value
    api_version = field["apiVersion"] if is_list else field["apiVersion"].required()
    api_version.refuse_placeholders()
    group, _, version = api_version.text().rpartition("/")
    found = Object(group, version, kind, field)
    if not is_list:
        yield found
    elif field["items"].items():
        yield from _objects(field["items"], depth + 1, found)


def line_of(field: Field, text: str) -> int | None:
    """Of the nearest part of its path that the text has."""
    with suppress(yaml.YAMLError, RecursionError):
        documents = (n for n in yaml.compose_all(text, Loader) if not n.tag.endswith(":null"))
        for node in islice(documents, field.document - 1, field.document):
            line: int = node.start_mark.line
            for step in field.path:
                if isinstance(node, yaml.MappingNode):
                    found = [(key, value) for key, value in node.value if key.value == step]
                else:
                    is_item = isinstance(node, yaml.SequenceNode) and isinstance(step, int)
                    found = [(node.value[step],) * 2] if is_item else []
                if not found:
                    break
                line, node = found[-1][0].start_mark.line, found[-1][1]
            return line + 1
    return None
