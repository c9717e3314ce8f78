"""An unfinished pod, flat and small: a mirror holds hundreds of thousands."""

from datetime import datetime

from msgspec import Struct

from resolvers.model.constraints import Constraints
from resolvers.model.devices import PodClaim
from resolvers.model.gpu import CardShare
from resolvers.model.reservation import ReservationAffinity
from resolvers.model.resources import Amounts
from resolvers.model.storage import PodVolume

STARTING = ("ContainerCreating", "PodInitializing")


class ContainerWait(Struct, frozen=True, gc=False):
    container: str
    # None between a failure and the kubelet's next decision.
    reason: str | None
    # Only for the reasons whose message cannot quote a command.
    message: str | None = None
    # Of its last run.
    exit_code: int | None = None
    exit_reason: str | None = None

    @property
    def is_failure(self) -> bool:
        return self.reason not in STARTING


class Pod(Struct, frozen=True, gc=False, array_like=True):
    id: str
    cluster_id: str
    namespace: str
    name: str
    phase: str
    created_at: datetime
    node_name: str | None
    # Its effective request, with its one pod slot.
    amounts: Amounts
    labels: dict[str, str] = {}
    constraints: Constraints = Constraints()
    owner: str | None = None
    requests_gpu: bool = False
    claims: tuple[PodClaim, ...] = ()
    shares: tuple[CardShare, ...] = ()
    reservation_uid: str | None = None
    reservation_affinity: ReservationAffinity | None = None
    # How many of its containers ask for cards.
    gpu_containers: int = 0
    unschedulable_message: str | None = None
    volumes: tuple[PodVolume, ...] = ()
    # Where the scheduler keeps room for it, while it has no node.
    nominated_node: str | None = None
    terminating: bool = False
    ready: bool = False
    restarts: int = 0
    waiting: ContainerWait | None = None
    # One that should say which cards it has.
    unreadable_annotation: str | None = None
    has_empty_dir: bool = False
    # As a quota counts them, in billionths.
    limits: dict[str, int] = {}
    has_deadline: bool = False

    @property
    def waiting_reason(self) -> str | None:
        return self.waiting.reason if self.waiting else None

    @property
    def is_failing(self) -> bool:
        return self.waiting is not None and self.waiting.is_failure

    @property
    def is_daemon(self) -> bool:
        return self.owner is not None and self.owner.startswith("DaemonSet/")

    @property
    def is_static(self) -> bool:
        return self.owner is not None and self.owner.startswith("Node/")
