"""Which clusters there are, and what each is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from gateway.demo.autoscaler.methods import Generation
from gateway.demo.fleet import machines
from gateway.demo.fleet.apportion import apportion, one_each_first
from gateway.demo.fleet.machines import Machine
from gateway.demo.size import FleetSize

# Smaller fleets have no nodes to spare. Larger ones are for benchmarks, which compare like sizes.
_SIZES_WITH_CHILDREN = range(30, 500)
# In a large fleet, a series' roles repeat after this many nodes.
_ROLE_PERIOD = 50


class Role(Enum):
    WORKING = auto()
    IDLE = auto()  # no job runs on it, so that a whole-node request always has an answer
    NOT_READY = auto()
    UNREACHABLE = auto()
    CORDONED = auto()
    FAILED_CARD = auto()
    STRANDED = auto()
    REPORTS_FAULT = auto()
    LEAVING = auto()


@dataclass(frozen=True, eq=False)
class Series:
    """A cluster's machines of one kind. `weight` is their number in the default fleet."""

    machine: Machine
    weight: int
    roles: Mapping[int, Role] = field(default_factory=dict)
    autoscaled: bool = True
    stocked_out: bool = False

    def role(self, index: int) -> Role:
        return self.roles.get(index % _ROLE_PERIOD, Role.WORKING)


@dataclass(frozen=True, eq=False)
class ClusterPlan:
    name: str
    zones: Sequence[str]
    series: Sequence[Series]
    koordinator: bool = False
    provider: Generation = Generation.NEW


PROD = ClusterPlan(
    "prod",
    ("us-east-1a", "us-east-1b", "us-east-1c"),
    (
        Series(machines.A100, 6, {1: Role.FAILED_CARD}),
        Series(machines.H100, 8, {1: Role.IDLE, 4: Role.IDLE, 5: Role.NOT_READY, 6: Role.STRANDED}),
        Series(machines.L40S, 4),
        Series(machines.A10G, 3, {2: Role.CORDONED}),
        Series(machines.CPU, 5),
        Series(machines.B200, 0),
        Series(machines.H200, 0, stocked_out=True),
    ),
    koordinator=True,
)
RESEARCH = ClusterPlan(
    "research",
    ("hall-1", "hall-2"),
    (
        Series(machines.V100, 4, {2: Role.UNREACHABLE}),
        Series(machines.A100_MIG, 3),
        Series(machines.MI300X, 3, {1: Role.FAILED_CARD, 2: Role.IDLE}),
        Series(machines.RTX4090, 3),
        Series(machines.GH200, 1, autoscaled=False),
        Series(machines.CPU, 1, autoscaled=False),
    ),
    koordinator=True,
    provider=Generation.BRIDGE,
)
INFERENCE = ClusterPlan(
    "inference",
    ("europe-west4-a", "europe-west4-b"),
    (
        Series(machines.L4, 5, {4: Role.REPORTS_FAULT}),
        Series(machines.T4_SHARED, 4, {3: Role.LEAVING}),
        Series(machines.CPU, 3),
    ),
    provider=Generation.OLD,
)
# Those that every fleet has.
CONFIGURED = (PROD, RESEARCH, INFERENCE)
TRAINING = ClusterPlan(
    "training",
    ("us-west-2a",),
    (Series(machines.B300, 3), Series(machines.B300_WITH_PLUGIN, 1, {0: Role.IDLE})),
)

SILENT_CHILD = ClusterPlan("edge-lima", ("lima",), (Series(machines.A10G, 2, {0: Role.IDLE}),))
CHILDREN = (
    ClusterPlan("edge-tokyo", ("tokyo",), (Series(machines.L4, 2), Series(machines.CPU, 1))),
    ClusterPlan("edge-berlin", ("berlin",), (Series(machines.T4_SHARED, 2),)),
    SILENT_CHILD,
)


class Quotas:
    """A fleet's totals, divided among its clusters and their series."""

    def __init__(self, size: FleetSize) -> None:
        self.reads_children = size.nodes in _SIZES_WITH_CHILDREN
        # The DRA cluster comes with the children.
        self.configured = (*CONFIGURED, TRAINING) if self.reads_children else CONFIGURED
        plans = (*self.configured, *CHILDREN) if self.reads_children else CONFIGURED
        series = [each for plan in plans for each in plan.series]
        # Children that are not read are in no total. They still have something to report.
        self.nodes = {each: each.weight for plan in CHILDREN for each in plan.series}
        self.nodes |= zip(series, apportion(size.nodes, [s.weight for s in series]), strict=True)
        self.pods = {plan: 8 * self._nodes_in(plan) for plan in CHILDREN}
        self.pods |= self._by_cluster(size.pods, plans)
        self.reservations = self._by_cluster(size.reservations, [p for p in plans if p.koordinator])
        own = [each for plan in CONFIGURED for each in plan.series]
        self.groups = self._by_series(size.groups, [each for each in own if each.autoscaled])
        # The pool backend finds cards in no other kind of node.
        self.pools = self._by_series(size.pools, [s for s in own if s.machine.hami == "csv"])

    def _nodes_in(self, plan: ClusterPlan) -> int:
        return sum(self.nodes[each] for each in plan.series)

    def _by_cluster(self, total: int, plans: Sequence[ClusterPlan]) -> dict[ClusterPlan, int]:
        shares = apportion(total, [self._nodes_in(plan) for plan in plans])
        return dict(zip(plans, shares, strict=True))

    def _by_series(self, total: int, series: Sequence[Series]) -> dict[Series, int]:
        shares = one_each_first(total, [self.nodes[each] for each in series])
        return dict(zip(series, shares, strict=True))
