"""Reads YAML into a tree, with every scalar left as text.

The field's type then decides what the text means, so a token `0123` or a cluster `no` stays as
written. No message here quotes a value, which may be a secret.
"""

import re
from collections.abc import Mapping

import yaml

from gateway.settings.tree import KeyPath, Tree, spell
from resolvers.core.errors import SettingsError

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?\})?")
_CORE_TAGS = "tag:yaml.org,2002:"
_DEEPEST = 20
# Aliases of aliases multiply. A thousand clusters have about 30,000 values.
_MOST_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Accepts a no-break space, as web pages indent with, wherever YAML wants a space.

    Only the scanner's look-ahead changes. Values are cut from the text as it was written.
    """

    def peek(self, index: int = 0) -> str:
        character: str = super().peek(index)
        return " " if character == "\xa0" else character


def read_yaml(text: str, name: str, environment: Mapping[str, str]) -> Tree:
    reader = _Reader(name, environment)
    root = _compose(text, name)
    values = None if root is None else reader.value(root, ())
    if not isinstance(values, dict | None):
        raise SettingsError(f"{name}: should hold keys such as `clusters:` at the top")
    tree = Tree(values)
    tree.places = reader.places
    return tree


def read_flow(text: str, name: str) -> object:
    """A list or a block given in one variable."""
    root = _compose(text, name)
    return None if root is None else _Reader(name, {}).value(root, ())


def _compose(text: str, name: str) -> yaml.Node | None:
    try:
        documents = [node for node in yaml.compose_all(text, _Loader) if node and node.value != ""]
    except yaml.MarkedYAMLError as error:
        raise SettingsError(_explain(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise SettingsError(f"{name}, line {line}: holds a control character") from None
    except RecursionError:
        raise SettingsError(f"{name}: is nested too deeply") from None
    if len(documents) > 1:
        line = documents[1].start_mark.line + 1
        raise SettingsError(f"{name}, line {line}: a second YAML document; settings take one")
    return documents[0] if documents else None


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    index, line = (mark.index, mark.line + 1) if mark else (0, 1)
    problem = re.sub(r"(alias|handle) '.*", r"\1; quote the value", error.problem or "not YAML")
    if text[index : index + 1] == "\t":
        problem = "has a tab; YAML takes spaces"
    elif text.startswith("```", index):
        problem = "has a Markdown fence; remove the ``` lines"
    elif text[index - 1 : index + 1] == "${":
        problem = 'inside { } or [ ], a variable needs quotes: "${NAME}"'
    elif error.context and error.context_mark and error.context_mark.line + 1 != line:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return f"{name}, line {line}: {problem}"


class _Reader:
    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self._name = name
        self._environment = environment
        self.places: dict[KeyPath, str] = {}
        self._count = 0

    def value(self, node: yaml.Node, path: KeyPath) -> object:
        if len(path) > _DEEPEST:
            raise self._error(node, path[:1], "is nested too deeply, or refers to itself")
        self._count += 1
        if self._count > _MOST_VALUES:
            raise self._error(node, path[:1], f"has over {_MOST_VALUES} values, counting aliases")
        if not node.tag.startswith(_CORE_TAGS):
            raise self._error(node, path, "begins with '!'; put the value in quotes")
        if isinstance(node, yaml.MappingNode):
            return self._block(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self._entry(item, item, (*path, at)) for at, item in enumerate(node.value)]
        if node.tag == f"{_CORE_TAGS}null":
            return None
        return _VARIABLE.sub(lambda match: self._expand(match, node, path), node.value)

    def _entry(self, written: yaml.Node, node: yaml.Node, path: KeyPath) -> object:
        self.places[path] = self._place(written)
        return self.value(node, path)

    def _block(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key_node, value_node in node.value:
            if key_node.tag == f"{_CORE_TAGS}merge":
                merged = self._merged(value_node, path) | merged
                continue
            key = self._key(key_node, value_node, path)
            if key in own:
                raise self._error(key_node, (*path, key), "is given twice")
            own[key] = self._entry(key_node, value_node, (*path, key))
        return merged | own

    def _merged(self, node: yaml.Node, path: KeyPath) -> dict[str, object]:
        given = self.value(node, (*path, "<<"))
        merged: dict[str, object] = {}
        for block in given if isinstance(given, list) else [given]:
            if not isinstance(block, dict):
                raise self._error(node, path, "<< takes a block of keys")
            merged = block | merged
        return merged

    def _key(self, node: yaml.Node, value: yaml.Node, path: KeyPath) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, path, "has a key that is not text")
        key: str = node.value
        # `{token:abc}` is one key with no value, and "unknown key" would print the secret.
        if value.value == "" and (start := re.match(r"\w*(?=[:= ])", key)):
            raise self._error(node, path, f"{start[0]!r} needs a colon and a space after it")
        return key

    def _expand(self, match: re.Match[str], node: yaml.Node, path: KeyPath) -> str:
        if match[0] == "$${":
            return "${"
        name, default = match.groups()
        if name is None:
            raise self._error(node, path, "write ${NAME} for a variable, or $${ for the text ${")
        if name not in self._environment and default is None:
            raise self._error(node, path, f"the variable {name} is not set")
        return self._environment.get(name) or default or ""

    def _place(self, node: yaml.Node) -> str:
        return f"{self._name}, line {node.start_mark.line + 1}"

    def _error(self, node: yaml.Node, path: KeyPath, problem: str) -> SettingsError:
        return SettingsError(": ".join(filter(None, (self._place(node), spell(path), problem))))
