"""What a pod's template needs in order to run in a reservation."""

import json

import yaml

from resolvers.kubernetes.spec_writing import present, toleration
from resolvers.model.reservation import (
    AFFINITY,
    ControllerRef,
    Reservation,
    ReservationOwner,
    ReservationPhase,
)
from resolvers.model.selector import Selector


def pod_patch(reservation: Reservation) -> str | None:
    is_open = reservation.holds_capacity or reservation.phase is ReservationPhase.PENDING
    if not (is_open and reservation.owners):
        return None
    owner = min(reservation.owners, key=lambda each: len(_conditions(each)))
    metadata = present(
        labels=_labels_for(owner.labels or Selector()) or None,
        annotations={AFFINITY: json.dumps({"name": reservation.name})},
    )
    spec = present(
        schedulerName=reservation.scheduler_name,
        tolerations=list(map(toleration, reservation.tolerations)) or None,
    )
    comments = "".join(f"# The pod must {each}.\n" for each in _conditions(owner))
    return comments + yaml.safe_dump(present(metadata=metadata, spec=spec or None), sort_keys=False)


def _conditions(owner: ReservationOwner) -> list[str]:
    """What a template cannot say."""
    controller = owner.controller or ControllerRef()
    parts = {
        "be in the namespace": owner.namespace,
        "have the name": owner.pod_name,
        "have the uid": owner.pod_uid,
        "have the controller": "/".join(filter(None, (controller.kind, controller.name))),
        "have a controller with the uid": None if controller.name else controller.uid,
    }
    return [f"{words} {json.dumps(value)}" for words, value in parts.items() if value]


def _labels_for(selector: Selector) -> dict[str, str]:
    labels = {}
    for key in dict.fromkeys(each.key for each in selector.requirements):
        own = Selector(tuple(each for each in selector.requirements if each.key == key))
        if not own.matches({}):
            values = [*(value for each in own.requirements for value in each.values), "true", "yes"]
            labels[key] = next((value for value in values if own.matches({key: value})), "")
    return labels
