"""Evaluates CEL selectors on devices, within a budget."""

import re
from typing import Any, NamedTuple

from resolvers.core.sharing import shared_cache
from resolvers.model.devices import Attribute, Device, SemanticVersion
from resolvers.placement.dra.cel_cost import Unchecked, code_of, cost_of
from resolvers.placement.dra.cel_library import environment, quantity, version

# In the units of `cost_of`, for one set of pods: about a tenth of a second.
_BUDGET = 1_000_000
_CALL_COST, _COMPILE_COST = 300, 20
_DOMAIN = re.compile(r"""(?:attributes|capacity)\s*\[\??\s*['"]([^'"]*)['"]\s*\]""")
# Ways to reach an attribute without spelling its name.
_INDIRECT = re.compile(
    r"(?<!\bin)(?<=[\w\])])\s*\[(?!\??\s*'#*'\s*\])|\+|\b(all|exists|exists_one|map|filter|size)\b"
)
_LOOP_OVER_LIST = re.compile(r"(?:^|(?<=[(!&|,]))\s*\[[^\[\]]*\]\s*\.\s*\w+")


class Failure(NamedTuple):
    """A selector's error, which the scheduler does not take for a mismatch."""

    message: str


def attributes_of(device: Device) -> dict[str, Attribute]:
    own = {"uuid": device.uuid, "parentUUID": device.parent_uuid}
    return device.attributes | {name: value for name, value in own.items() if value is not None}


class _Program:
    def __init__(self, text: str) -> None:
        self.cost = cost_of(text) + _CALL_COST
        if self.cost > _BUDGET // 4:
            raise Unchecked("a device selector that could take too long to evaluate")
        try:
            self._compiled = environment().compile(text)
        except RuntimeError:
            raise Unchecked("a device selector that does not compile here") from None
        code = code_of(text)
        self._text, self._lowered = text, text.lower()
        self._sees_all = bool(_INDIRECT.search(_LOOP_OVER_LIST.sub(" ", code))) or "\\" in text
        self._domains = _DOMAIN.findall(text)
        self._lists_domains = len(re.findall(r"\b(?:attributes|capacity)\b", code)) > len(
            self._domains
        )
        self._beside_literal = set(re.findall(r"""(\w+)['"\]]*\s*[!=]=\s*['"\d]""", text))

    def sees(self, name: str) -> bool:
        return self._sees_all or name.rpartition("/")[2].lower() in self._lowered

    def run(self, driver: str, device: Device) -> bool | Failure:
        attributes = {
            name: version(value.text) if isinstance(value, SemanticVersion) else value
            for name, value in attributes_of(device).items()
        }
        capacity = {name: quantity(amount) for name, amount in device.capacity.items()}
        data = {
            "driver": driver,
            "allowMultipleAllocations": device.shareable,
            "attributes": self._by_domain(driver, attributes),
            "capacity": self._by_domain(driver, capacity),
        }
        result = self._compiled.eval(data={"device": data}).value()
        if isinstance(result, bool):
            return result
        if self._lists_domains:
            raise Unchecked("a device selector that may depend on a domain that a device lacks")
        if not isinstance(result, str):
            return Failure("it gives no boolean")
        if wrong := [n for n in self._beside_literal if isinstance(attributes.get(n), dict)]:
            return Failure(f"{min(wrong)} is a version, so compare it with semver()")
        return Failure(result.split(": ", 1)[-1][:200])

    def _by_domain(self, driver: str, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """In Kubernetes an unknown domain is an empty map, but is not among the keys."""
        found: dict[str, dict[str, Any]] = {}
        for domain in () if self._lists_domains else self._domains:
            found[domain] = {}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            entries = found.setdefault(domain or driver, {})
            if not (isinstance(value, dict) and name in self._beside_literal):
                entries[name] = value
            elif re.search(r"\?|\b(has|in)\b", self._text):
                raise Unchecked(f"a device selector that compares {name} with a plain value")
            # Otherwise it is left out, because that comparison is an error in Kubernetes.
        return found


_compile = shared_cache(maxsize=256)(_Program)


class Selectors:
    """Those of one set of pods. Every method may raise Unchecked."""

    def __init__(self) -> None:
        self._programs: dict[str, _Program] = {}
        self._left = _BUDGET

    def add(self, text: str) -> None:
        if text not in self._programs:
            self._spend(_CALL_COST + _COMPILE_COST * len(text))
            self._programs[text] = _compile(text)

    def sees(self, attribute: str) -> bool:
        """Whether any result can depend on it."""
        return any(each.sees(attribute) for each in self._programs.values())

    def first_refusal(
        self, texts: tuple[str, ...], driver: str, device: Device
    ) -> tuple[int, Failure | None]:
        """How many of them the device passes, and the next one's error if it has one."""
        for index, text in enumerate(texts):
            program = self._programs[text]
            self._spend(program.cost)
            if (result := program.run(driver, device)) is not True:
                return index, result or None
        return len(texts), None

    def _spend(self, cost: int) -> None:
        self._left -= cost
        if self._left < 0:
            raise Unchecked("device selectors that take too long to evaluate on so many devices")
