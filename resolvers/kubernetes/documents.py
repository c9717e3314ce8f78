"""Parses JSON and YAML files as Kubernetes' own tools do, with errors that name the place."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text

# Between JSON values: space, a YAML separator, or the byte-order mark of an appended file.
_GAP = re.compile(r"(?:[\s\ufeff]|---)*")
# Kubernetes reads these as text, where PyYAML would make a datetime or fail on a lone `=`.
_TEXT_TAGS = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")

_Loader: Any = type("_Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
for _tag in _TEXT_TAGS:
    _Loader.add_constructor(_tag, _Loader.construct_scalar)


def read_documents(path: Path) -> list[bytes]:
    """The JSON of each document in the file. Empty YAML documents are left out."""
    text = read_text(path)
    split = _split_json if text.startswith(("{", "["), _after_gap(text, 0)) else _split_yaml
    try:
        return list(split(text))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SettingsError(f"{path}, {place}: not valid JSON: {error.msg}") from None
    except yaml.YAMLError as error:
        raise SettingsError(f"{path}, {_describe_yaml_error(error, text)}") from None
    except RecursionError:
        raise SettingsError(f"{path}: nested too deeply, or an alias holds itself") from None
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{path}: holds a value that JSON has no form for: {error}") from None


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _split_json(text: str) -> Iterator[bytes]:
    try:  # One value is the usual case, and this checks it without building it.
        yield bytes(msgspec.json.decode(text, type=msgspec.Raw))
        return
    except msgspec.DecodeError:
        pass
    decoder, end = json.JSONDecoder(), 0
    while (start := _after_gap(text, end)) < len(text):
        value, end = decoder.raw_decode(text, start)
        yield msgspec.json.encode(value)


def _split_yaml(text: str) -> Iterator[bytes]:
    loader = _Loader(text)
    while loader.check_node():
        node = loader.get_node()
        _refuse_repeated_keys(node)
        if (document := loader.construct_document(node)) is not None:
            yield msgspec.json.encode(document)


def _refuse_repeated_keys(node: yaml.Node) -> None:
    """Two outputs appended with `>>` read as one mapping, whose second half hides the first."""
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value in seen:
            problem = f"{key.value!r} appears twice; put a line of --- between documents"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)


def _describe_yaml_error(error: yaml.YAMLError, text: str) -> str:
    # Never str(error): it quotes the line, which in a kubeconfig may be a credential.
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"line {mark.line + 1}, column {mark.column + 1}: not valid YAML: {error.problem}"
    character = yaml.reader.Reader.NON_PRINTABLE.search(text)
    line = text.count("\n", 0, character.start() if character else 0) + 1
    return f"line {line}: not valid YAML: it holds a control character"
