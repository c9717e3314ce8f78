"""Koordinator's annotations on a pod: the reservations that it may use, and the one that it got."""

import contextlib

import msgspec

from resolvers.core.sharing import shared_cache
from resolvers.kubernetes.kinds.selectors import WireNodeSelector, WireNodeTerm, read_node_affinity
from resolvers.kubernetes.kinds.wire import Wire, WireToleration, read_tolerations
from resolvers.model.reservation import ReservationAffinity
from resolvers.model.selector import Selector

ALLOCATED = "scheduling.koordinator.sh/reservation-allocated"
EXACT_MATCH = "scheduling.koordinator.sh/exact-match-reservation"


class _Allocated(Wire):
    uid: str | None = None


class _Terms(Wire):
    reservation_selector_terms: list[WireNodeTerm] | None = None


class _Affinity(Wire):
    name: str | None = None
    reservation_selector: dict[str, str] | None = None
    required_during_scheduling_ignored_during_execution: _Terms | None = None
    tolerations: list[WireToleration] | None = None


def reservation_uid(annotation: str | None) -> str | None:
    if annotation:
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(annotation, type=_Allocated).uid
    return None


@shared_cache(256)
def read_affinity(annotation: str) -> ReservationAffinity:
    try:
        wire = msgspec.json.decode(annotation, type=_Affinity)
    except (ValueError, RecursionError):
        return ReservationAffinity(is_readable=False)
    required = wire.required_during_scheduling_ignored_during_execution
    terms = (
        WireNodeSelector(node_selector_terms=required.reservation_selector_terms)
        if required
        else None
    )
    return ReservationAffinity(
        wire.name or None,
        Selector.equal_to(wire.reservation_selector or {}),
        read_node_affinity(terms),
        read_tolerations(wire.tolerations or ()),
    )
