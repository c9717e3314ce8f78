"""Bacalhau's JSON for nodes, as releases from 1.5 on send it. Go leaves out every zero value."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from resolvers.model.gpu_models import gpu_model
from resolvers.model.ids import make_id
from resolvers.upstreams.bacalhau.records import BacalhauMembership, BacalhauNode, BacalhauResources

_Bytes = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Wire(Struct, rename="pascal"):
    pass


class NodeList(Wire):
    nodes: list[Raw] | None


class Reply(Wire):
    success: bool


class _Card(Wire):
    name: str | None = None


class _Resources(Wire):
    cpu: Annotated[float, Meta(ge=0, le=1e9)] | None = field(default=None, name="CPU")
    memory: _Bytes | None = None
    disk: _Bytes | None = None
    gpu: Annotated[int, Meta(ge=0, lt=2**31)] | None = field(default=None, name="GPU")
    cards: list[_Card] | None = field(default=None, name="GPUs")


class _Compute(Wire):
    execution_engines: list[str] | None = None
    max_capacity: _Resources | None = None
    available_capacity: _Resources | None = None
    queue_capacity: _Resources | None = None
    address: str | None = field(default=None, name="address")


class _Version(Wire):
    git_version: str | None = None


class Identity(Wire):
    node_id: Annotated[str, Meta(min_length=1)] = field(name="NodeID")


class AgentNode(Wire):
    """1.5 answers with the node's state, and later releases with only its `Info`."""

    node_id: str | None = field(default=None, name="NodeID")
    info: Identity | None = None

    @property
    def name(self) -> str | None:
        return self.info.node_id if self.info else self.node_id


class _Info(Identity):
    node_type: str
    labels: dict[str, str] | None = None
    compute_node_info: _Compute | None = None
    bacalhau_version: _Version | None = None


class _Connection(Wire):
    status: str | None = None
    last_heartbeat: Annotated[datetime, Meta(tz=True)] | None = None


class NodeState(Wire):
    info: _Info
    membership: str | None = None
    # The only form in 1.5, and a deprecated copy since.
    connection: str | None = None
    connection_state: _Connection | None = None

    def record(self, orchestrator: str) -> BacalhauNode | str:
        """Only the name, for a node that runs no jobs."""
        info, state = self.info, self.connection_state or _Connection()
        if info.node_type.lower() != "compute":
            return info.node_id
        compute = info.compute_node_info or _Compute()
        connected = (state.status or self.connection or "").upper() == "CONNECTED"
        heard = state.last_heartbeat
        return BacalhauNode(
            id=make_id("bacalhau", orchestrator, info.node_id),
            name=info.node_id,
            orchestrator=orchestrator,
            membership=_membership(self.membership or ""),
            connected=connected,
            # Go's zero time, in the year 1, stands for never.
            last_heartbeat_at=heard if heard and heard.year > 1 else None,
            version=(info.bacalhau_version or _Version()).git_version or None,
            address=compute.address or None,
            labels=info.labels or {},
            engines=tuple(sorted(compute.execution_engines or ())),
            total=_resources(compute.max_capacity),
            # A disconnected node's are blanked, which would read as fully used.
            free=_resources(compute.available_capacity) if connected else None,
            queued=_resources(compute.queue_capacity) if connected else None,
            gpu_models=_gpu_models(compute.max_capacity or _Resources()),
        )


def _membership(text: str) -> BacalhauMembership:
    return BacalhauMembership.__members__.get(text.upper(), BacalhauMembership.UNKNOWN)


def _resources(given: _Resources | None) -> BacalhauResources:
    given = given or _Resources()
    return BacalhauResources(given.cpu or 0.0, given.memory or 0, given.disk or 0, given.gpu or 0)


def _gpu_models(total: _Resources) -> tuple[str, ...]:
    return tuple(sorted({gpu_model(card.name) for card in total.cards or () if card.name}))
