"""The claims that are still to be allocated for a pod, laid out for the search."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from resolvers.model.devices import ClaimSpec, DeviceClass, DeviceRequest

# In one claim.
MOST_DEVICES = 32


class Wanted(NamedTuple):
    # Of the claim, its template, or the extended resource that it is for.
    name: str
    spec: ClaimSpec
    # It is allocated once, for all replicas.
    is_shared: bool = False
    is_extended: bool = False


class Alternative(NamedTuple):
    """A request, or one of its `firstAvailable`."""

    # Its place in `Plan.alternatives`, and its claim's in `Plan.claims`.
    number: int
    claim: int
    name: str
    request: DeviceRequest
    # Its class's come first.
    selectors: tuple[str, ...]
    # Places in `Plan.matched`.
    constraints: tuple[int, ...]


Request = tuple[Alternative, ...]


class Plan:
    def __init__(self, claims: Sequence[Wanted], classes: Mapping[str, DeviceClass]) -> None:
        self.claims = claims
        self.alternatives: list[Alternative] = []
        # For each matchAttribute constraint, its attribute.
        self.matched: list[str] = []
        # Those of the first replica.
        self.requests: list[Request] = []
        for index, claim in enumerate(claims):
            self._add(index, claim.spec, classes)
        # Those of every later one.
        self.own_requests = [r for r in self.requests if not claims[r[0].claim].is_shared]
        self.is_admin = all(each.request.admin_access for each in self.alternatives)
        self.asks_for_all = any(each.request.count is None for each in self.alternatives)

    def _add(self, claim: int, spec: ClaimSpec, classes: Mapping[str, DeviceClass]) -> None:
        known = [each for each in spec.constraints if each.match_attribute]
        constraints = list(enumerate(known, len(self.matched)))
        self.matched += [each.match_attribute or "" for each in known]
        for name, choices in spec.requests:
            start = len(self.alternatives)
            for request in choices:
                full_name = f"{name}/{request.name}"
                applying = tuple(
                    index
                    for index, each in constraints
                    if not each.requests or name in each.requests or full_name in each.requests
                )
                texts = classes[request.device_class].selectors + request.selectors
                shown = full_name if len(choices) > 1 else name
                self.alternatives.append(
                    Alternative(len(self.alternatives), claim, shown, request, texts, applying)
                )
            self.requests.append(tuple(self.alternatives[start:]))
