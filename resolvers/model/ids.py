"""Global ids: `<kind>:<cluster>/<name>`, split at the first colon and the first slash."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Literal

IdKind = Literal[
    "node",
    "pod",
    "pool",
    "reservation",
    "group",
    "managed",
    "bacalhau",
    "finding",
    "quota",
    "queue",
    "workload",
]

# What follows the colon, and the field that lists such ids.
_FORMS: dict[IdKind, tuple[str, str]] = {
    "node": ("<cluster>/<name>", "clusterNodes"),
    "pod": ("<cluster>/<namespace>/<name>", "pods"),
    "pool": ("<cluster>/<poolId>", "pools"),
    "reservation": ("<cluster>/<name>", "reservations"),
    "group": ("<cluster>/<provider's id>", "nodeGroups"),
    "managed": ("<hub>/<clusterId>", "managedClusters"),
    "bacalhau": ("<orchestrator>/<NodeID>", "bacalhauNodes"),
    "finding": ("<cluster>/<kind>/<subject's id>", "findings"),
    "quota": ("<cluster>/<namespace>/<name>", "clusterQuotas"),
    "queue": ("<cluster>/<name>", "clusterQuotas"),
    "workload": ("<cluster>/<namespace>/<name>", "queuedWorkloads"),
}


def make_id(kind: IdKind, scope: str, name: str) -> str:
    return f"{kind}:{scope}/{name}"


def split_id(kind: IdKind, text: str) -> tuple[str, str]:
    """The cluster (or orchestrator) and the name. Raises ValueError for any other shape."""
    found, _, rest = text.partition(":")
    scope, _, name = rest.partition("/")
    if found != kind or not scope or not name:
        form, listing = _FORMS[kind]
        advice = f"the form is {kind}:{form}, and `{listing} {{ items {{ id }} }}` lists them"
        raise ValueError(f"{text[:80]!r} is not a {kind} id; {advice}")
    return scope, name


def split_ids(kind: IdKind, texts: Sequence[str]) -> tuple[Iterable[str], Iterable[str]]:
    """Each one's cluster, and each one's name. Raises ValueError if any is malformed."""
    starts, _, names = zip(*map(str.partition, texts, repeat("/")), strict=True)
    if not all(names):
        raise ValueError("an id has no name")
    scopes = {start: split_id(kind, f"{start}/name")[0] for start in set(starts)}
    return map(scopes.__getitem__, starts), names
