"""A value in a manifest, which knows its place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from resolvers.model.selector import is_label_key, is_label_value

T = TypeVar("T")
Path = tuple[str | int, ...]

UNRENDERED = "is an unrendered template; render it first, as with `helm template` or envsubst"
_PLACEHOLDER = re.compile(r"\{\{|\$\{|\A\$[A-Z(]")
_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,252}")
_MOST_DEPTH = 64
_LARGEST_COUNT = 2**31 - 1
# Above any two different fields of one Kubernetes object, such as minReplicas and maxReplicas.
_MISSPELLING = 0.87


class ManifestError(Exception):
    def __init__(self, problem: str, at: "Field | None" = None) -> None:
        super().__init__(problem)
        self.at = at


@dataclass(frozen=True, repr=False)
class Field:
    """A null is the same as a field that is left out."""

    value: Any
    document: int
    path: Path = ()

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        mapping = self.mapping()
        if key not in mapping:
            keys = {name.lower(): name for name in mapping if abs(len(name) - len(key)) < 3}
            for close in get_close_matches(key.lower(), keys, 1, _MISSPELLING):
                raise self._child(keys[close], None).error(f"should be spelled {key}")
        return self._child(key, mapping.get(key))

    @property
    def place(self) -> str:
        """A key that could be no field's or label's name may be misplaced text, and is hidden."""
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{step if is_label_key(step) else '*'}"
            for step in self.path
        )
        return "".join(steps).removeprefix(".")

    def error(self, problem: str) -> ManifestError:
        is_placeholder = isinstance(self.value, str) and _PLACEHOLDER.search(self.value)
        return ManifestError(UNRENDERED if is_placeholder else problem, self)

    def required(self) -> "Field":
        if self.value in (None, [], ""):
            raise self.error("is missing")
        return self

    def mapping(self) -> dict[str, Any]:
        return self._typed(dict, "a mapping") or {}

    def entries(self) -> dict[str, "Field"]:
        return {key: self._child(key, value) for key, value in self.mapping().items()}

    def items(self) -> list["Field"]:
        return [self._child(*each) for each in enumerate(self._typed(list, "a list") or ())]

    def flag(self) -> bool:
        return bool(self._typed(bool, "true or false"))

    def text(self) -> str:
        return self._typed(str, "text; put it in quotes") or ""

    def name(self) -> str:
        if not _NAME.fullmatch(self.required().text()):
            raise self.error("is not a valid name")
        return self.text()

    def count(self, default: int, least: int = 0) -> int:
        value = default if self.value is None else self.value
        if type(value) not in (int, float) or not least <= value <= _LARGEST_COUNT or value % 1:
            raise self.error(f"should be a whole number of {least} or more, without quotes")
        return int(value)

    def labels(self) -> dict[str, str]:
        for key, each in self.entries().items():
            if not (is_label_key(key) and is_label_value(each.text())):
                raise each.error("is not a valid label")
        return {key: value or "" for key, value in self.mapping().items()}

    def decoded(self, wire: type[T]) -> T:
        try:
            return msgspec.convert(self.without_nulls(), wire)
        except msgspec.ValidationError as error:
            raise self.explain(error) from None

    def explain(self, error: Exception) -> ManifestError:
        """Keeps only the path and the types of a decoder's message, which may quote a value."""
        message, at = str(error), self
        if path := re.search(r" - at `\$([\w.\[\]]*)`\Z", message):
            for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path[1].partition("[...]")[0]):
                step: Any = key or int(index)
                try:
                    at = at._child(step, at.value[step])
                except (LookupError, TypeError):
                    break
        if missing := re.match(r"Object missing required field `(\w+)`", message):
            return at._child(missing[1], None).error("is missing")
        expected = re.match(r"Expected `[\w |]+`(, got `\w+`| [<>=]+ \d+)?", message)
        return at.error(f"is not valid: e{expected[0][1:]}" if expected else "is not valid")

    def without_nulls(self) -> Any:
        """A copy."""
        try:
            return _without_nulls(self.value, _MOST_DEPTH)
        except RecursionError:
            raise self.error(f"is nested more than {_MOST_DEPTH} deep") from None

    def refuse_placeholders(self) -> None:
        for each in self._leaves():
            if isinstance(each.value, str) and _PLACEHOLDER.search(each.value):
                raise each.error(UNRENDERED)

    def _leaves(self) -> Iterator["Field"]:
        if not isinstance(self.value, dict | list):
            yield self
            return
        for each in self.items() if isinstance(self.value, list) else self.entries().values():
            yield from each._leaves()

    def _child(self, step: str | int, value: Any) -> "Field":
        return Field(value, self.document, (*self.path, step))

    def _typed(self, kind: type[T], expected: str) -> T | None:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.error(f"should be {expected}")
        return self.value


def _without_nulls(value: Any, depth: int) -> Any:
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {k: _without_nulls(v, depth - 1) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_without_nulls(each, depth - 1) for each in value]
    return value
