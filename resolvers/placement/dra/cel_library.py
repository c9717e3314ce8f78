"""The CEL environment, with Kubernetes' quantities and versions as maps of one entry."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from resolvers.model.quantity import ONE, parse_quantity
from resolvers.placement.dra.cel_cost import Unchecked

_NUMBER = r"(0|[1-9][0-9]{0,18})"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")

Tagged = dict[str, str]


def quantity(billionths: int) -> Tagged:
    return {"(quantity)": str(billionths)}


def version(text: str) -> Tagged:
    """Build metadata takes no part in comparisons."""
    return {"(version)": text.partition("+")[0]}


def _amount(value: Tagged) -> int:
    return int(value["(quantity)"])


def _parts(text: str) -> tuple[Any, ...]:
    """In order of precedence."""
    if (found := _SEMVER.fullmatch(text)) is None:
        raise ValueError("a version needs a major, a minor and a patch number")
    words = found[4].split(".") if found[4] else []
    prerelease = [(0, int(word), "") if word.isdigit() else (1, 0, word) for word in words]
    return int(found[1]), int(found[2]), int(found[3]), not words, prerelease


def _semver(text: str) -> Tagged:
    _parts(text)
    return version(text)


def _compare(one: Tagged, other: Tagged) -> int:
    if one.keys() != other.keys():
        raise ValueError("only two quantities or two versions can be compared")
    a: Any
    b: Any
    a, b = (_amount(v) if "(quantity)" in v else _parts(v["(version)"]) for v in (one, other))
    return int(a > b) - int(a < b)


def _is_integer(value: Tagged) -> bool:
    return _amount(value) % ONE == 0 and abs(_amount(value)) < ONE * 2**63


def _as_integer(value: Tagged) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return _amount(value) // ONE


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


@cache
def environment() -> Any:
    """Raises Unchecked on a platform for which the library has no build."""
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
    except ImportError:
        raise Unchecked("device selectors, because cel-expr-python is not installed") from None
    text, number, truth = cel.Type.STRING, cel.Type.INT, cel.Type.BOOL
    tagged = cel.Type.Map(text, cel.Type.DYN)
    one, two = [tagged], [tagged, tagged]
    # Those of a string are functions, and the others methods.
    overloads: list[tuple[str, Any, list[Any], Callable[..., Any]]] = [
        ("quantity", tagged, [text], lambda s: quantity(parse_quantity(s))),
        ("isQuantity", truth, [text], lambda s: _parses(parse_quantity, s)),
        ("semver", tagged, [text], _semver),
        ("isSemver", truth, [text], lambda s: _parses(_parts, s)),
        ("compareTo", number, two, _compare),
        ("isGreaterThan", truth, two, lambda a, b: _compare(a, b) > 0),
        ("isLessThan", truth, two, lambda a, b: _compare(a, b) < 0),
        ("add", tagged, two, lambda a, b: quantity(_amount(a) + _amount(b))),
        ("add", tagged, [tagged, number], lambda a, n: quantity(_amount(a) + n * ONE)),
        ("sub", tagged, two, lambda a, b: quantity(_amount(a) - _amount(b))),
        ("sub", tagged, [tagged, number], lambda a, n: quantity(_amount(a) - n * ONE)),
        ("sign", number, one, lambda a: _compare(a, quantity(0))),
        ("isInteger", truth, one, _is_integer),
        ("asInteger", number, one, _as_integer),
        ("major", number, one, lambda v: _parts(v["(version)"])[0]),
        ("minor", number, one, lambda v: _parts(v["(version)"])[1]),
        ("patch", number, one, lambda v: _parts(v["(version)"])[2]),
    ]
    by_name: dict[str, list[Any]] = {}
    for index, (name, result, parameters, function) in enumerate(overloads):
        is_method = parameters[0] is tagged
        overload = cel.Overload(f"{name}_{index}", result, parameters, is_method, function)
        by_name.setdefault(name, []).append(overload)
    own = cel.CelExtension("kubernetes", [cel.FunctionDecl(*each) for each in by_name.items()])
    standard = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": tagged}, extensions=[*standard, own])
