"""What the reservation mutations take."""

from collections.abc import Sequence

import strawberry

from resolvers.model.reservation import AllocatePolicy, ResourceClass
from resolvers.mutations.reservations import operations, reserve, terms
from schema.core.fields import field, optional
from schema.core.scalars import DateTime, Duration, LabelSelector
from schema.types.placement import LabelInput, PlacementInput, ResourcesInput, TolerationInput


@strawberry.input(description="A pod's direct controller, as in its metadata.ownerReferences.")
class ControllerRefInput(terms.Controller):
    api_version: str = field("Such as apps/v1.")
    kind: str = field("Such as ReplicaSet, never the Deployment above it.")
    name: str = field("Its name.")
    uid: str = field("Its uid.")


@strawberry.input(description="Pods that may use it. Give at least one field; all must match.")
class ReservationOwnerInput(terms.Owner):
    labels: LabelSelector | None = optional("With such labels. An empty selector is every pod.")
    namespace: str | None = optional("In this namespace. Without it, in any.")
    pod_name: str | None = optional("Of this name.")
    controller: ControllerRefInput | None = optional("Of this controller.")


@strawberry.input(description="Whom a reservation is for, and how long it lasts.")
class ReservationTerms(terms.Terms):
    owners: Sequence[ReservationOwnerInput] = field("At least one. A pod may match any of them.")
    ttl: Duration | None = optional("Give this or expiresAt; with neither, 24h. 0s never expires.")
    expires_at: DateTime | None = optional("When it ends, to the second. Sets a ttl to match.")
    allocate_once: bool = field(
        "True, Koordinator's default, ends the reservation at its first pod.", default=True
    )
    pre_allocation: bool = field(
        "May reserve what running pods still hold. Needs RESTRICTED.", default=False
    )
    allocate_policy: AllocatePolicy = field(
        "Where an owner's pod gets its resources.", default=AllocatePolicy.ALIGNED
    )
    resource_class: ResourceClass | None = optional("Kept in the configured class label.")
    labels: Sequence[LabelInput] | None = optional("The reservation's own labels.")


@strawberry.input(description="A new reservation.")
class ReservationCreateInput(operations.NewReservation):
    cluster: strawberry.ID = field("Where to make it.")
    name: str = field("Up to 253 lower-case letters, digits, `-` and `.`, unique in the cluster.")
    requests: ResourcesInput = field("What it holds.")
    terms: ReservationTerms = field("Whom it is for, and how long it lasts.")
    node: strawberry.ID | None = optional("Pins it to this node. Without it, Koordinator chooses.")
    node_selector: LabelSelector | None = optional("Only on nodes with such labels.")
    tolerations: Sequence[TolerationInput] | None = optional("The taints that it puts up with.")


@strawberry.input(
    description=(
        "What is left out stays. Koordinator cannot resize or move a reservation: create another"
        " and delete this one."
    )
)
class ReservationUpdateInput(operations.Changes):
    ttl: Duration | None = optional(
        "Counted from creation, as Koordinator does. Clears an earlier expiresAt."
    )
    expires_at: DateTime | None = optional("When it ends, to the second. Sets a ttl to match.")
    owners: Sequence[ReservationOwnerInput] | None = optional("Replaces all owners.")
    allocate_once: bool | None = optional("Whether its first pod ends it.")
    allocate_policy: AllocatePolicy | None = optional("Where an owner's pod gets its resources.")
    unschedulable: bool | None = optional("True: it takes no new pod, but keeps its capacity.")


@strawberry.input(description="Room for identical pods, as one reservation each.")
class CapacityReserveInput(reserve.ReserveRequest):
    cluster: strawberry.ID = field("Where to reserve.")
    name_prefix: str = field("They are named `<namePrefix>-0`, `<namePrefix>-1` and so on.")
    placement: PlacementInput = field(
        f"Up to {reserve.MOST_REPLICAS} replicas. No existing reservation is room for them."
    )
    terms: ReservationTerms = field("Of each reservation.")
