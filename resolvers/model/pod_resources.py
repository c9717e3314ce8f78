"""Each container's own requests and limits, which admission judges one by one."""

from collections.abc import Callable, Mapping
from operator import attrgetter

from msgspec import Struct

from resolvers.model.resources import add_amounts

# By resource, in billionths. A zero that is written differs from one that is left out.
Exact = Mapping[str, int]


class ContainerResources(Struct, frozen=True):
    # As in "containers[0]".
    path: str
    requests: Exact = {}
    limits: Exact = {}
    # An init container that is no sidecar.
    runs_first: bool = False


class PodResources(Struct, frozen=True):
    # In the order in which they start.
    containers: tuple[ContainerResources, ...]
    # Those of the pod as a whole take the place of its containers'.
    requests: Exact = {}
    limits: Exact = {}
    overhead: Exact = {}

    def total_requests(self) -> Exact:
        """Without the overhead."""
        return {**self._peak(attrgetter("requests")), **self.requests}

    def total_limits(self) -> Exact:
        """Without the overhead."""
        return {**self._peak(attrgetter("limits")), **self.limits}

    def limits_with_overhead(self) -> dict[str, int]:
        """What has no limit gets none from the overhead."""
        return {name: n + self.overhead.get(name, 0) for name, n in self.total_limits().items()}

    def _peak(self, of: Callable[[ContainerResources], dict[str, int]]) -> Exact:
        running: dict[str, int] = {}
        peak: dict[str, int] = {}
        for each in self.containers:
            now = add_amounts([running, of(each)])
            peak |= {name: max(amount, peak.get(name, 0)) for name, amount in now.items()}
            running = running if each.runs_first else now
        return peak


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource
