"""Parses JSON and YAML files as Kubernetes' own tools do, with errors that name the place."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml
from yaml.constructor import ConstructorError

from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text
from resolvers.kubernetes.yaml_to_json import AliasesTooLarge, yaml_to_json

# Between JSON values: space, a YAML separator, or the byte-order mark of an appended file.
_GAP = re.compile(r"(?:[\s\ufeff]|---)*")
_CUT_SHORT = "; the file seems to be cut short"
# What pasting from a web page or a chat leaves, and the parser words poorly.
_PASTED = {
    r"```": "a Markdown fence; remove the ``` lines",
    r"\s*(//|/\*)": "a comment that neither JSON nor YAML allows; remove it",
    r"[ -]*([\w./-]+:)?\xa0": "a no-break space where YAML needs a plain one",
}


class Documents(NamedTuple):
    # The JSON of each. Empty YAML documents are left out.
    values: list[bytes]
    is_yaml: bool
    ends_in_newline: bool


def read_documents(path: Path) -> Documents:
    text = read_text(path)
    is_yaml = not looks_like_json(text)
    try:
        values = list(yaml_to_json(text) if is_yaml else split_json(text))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SettingsError(f"{path}, {place}: not valid JSON: {error.msg}") from None
    except yaml.YAMLError as error:
        raise SettingsError(f"{path}, {describe_yaml_error(error, text)}") from None
    except AliasesTooLarge as error:
        raise SettingsError(f"{path}, {error}") from None
    except RecursionError:
        raise SettingsError(f"{path}: nested too deeply") from None
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{path}: holds a value that JSON has no form for: {error}") from None
    return Documents(values, is_yaml, text.endswith("\n"))


def looks_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _after_gap(text, 0))


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def split_json(text: str) -> Iterator[bytes]:
    try:  # One value is the usual case, and this checks it without building it.
        yield bytes(msgspec.json.decode(text, type=msgspec.Raw))
        return
    except msgspec.DecodeError:
        pass
    # NaN and Infinity stay text, since they would be written as null and so be left out.
    decoder, end = json.JSONDecoder(parse_constant=str), 0
    while (start := _after_gap(text, end)) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            error.msg += _CUT_SHORT if _is_truncated(text[start:]) else ""
            raise
        yield msgspec.json.encode(value)


def _is_truncated(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        # A number that is cut after its sign or point is reported as malformed.
        return "truncated" in str(error) or re.search(r"(-|\d\.)\Z", text[-2:]) is not None
    return False


def _find_pasted(text: str, failed_line: int) -> str | None:
    """The parser may fail a few lines after the cause."""
    for index, line in islice(
        enumerate(io.StringIO(text)), max(failed_line - 2, 0), failed_line + 1
    ):
        for pattern, cause in _PASTED.items():
            if re.match(pattern, line):
                return f"line {index + 1}: has {cause}"
    return None


def describe_yaml_error(error: yaml.YAMLError, text: str) -> str:
    # Never str(error): it quotes the line, which in a kubeconfig may be a credential.
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        if pasted := _find_pasted(text, mark.line):
            return pasted
        is_at_end = mark.line >= text.count("\n") and not isinstance(error, ConstructorError)
        place = f"line {mark.line + 1}, column {mark.column + 1}"
        return f"{place}: not valid YAML: {error.problem}{_CUT_SHORT if is_at_end else ''}"
    character = yaml.reader.Reader.NON_PRINTABLE.search(text)
    line = text.count("\n", 0, character.start() if character else 0) + 1
    return f"line {line}: not valid YAML: it holds a control character"
