"""Keeps the match of nodes to groups, which is too costly to work out for every query."""

import time
from collections.abc import Callable, Mapping
from itertools import chain
from operator import is_

from msgspec import Struct

from resolvers.cache import Reading
from resolvers.errors import UpstreamUnavailable
from resolvers.fleet.group_members import Members, match_nodes
from resolvers.fleet.node_group import GroupList, InstanceList, NodeGroup
from resolvers.fleet.snapshot import Snapshot
from resolvers.fleet.source import Source, SourceKind, SourceState, source_id
from resolvers.loaders import Loaders
from resolvers.sources.autoscaler.node_lookup import NodeLookup

# Even finding that hundreds of instance lists are unchanged takes a millisecond. This is short
# enough for another replica's write to show within a second.
_RECHECK_SECONDS = 0.5


class Match(Struct, frozen=True):
    members: Members
    # By node name. An error stands where the provider has not yet said whether it has a group.
    group_by_node: Mapping[str, NodeGroup | UpstreamUnavailable]
    # By group name.
    instances: Mapping[str, InstanceList | UpstreamUnavailable]
    # None when every node's group is known.
    doubt: Source | None


class Membership:
    def __init__(
        self, cluster_id: str, instances: Reading[InstanceList], lookup: NodeLookup, *, ttl: float
    ) -> None:
        self._cluster_id, self._instances, self._lookup = cluster_id, instances, lookup
        self._recheck = min(ttl, _RECHECK_SECONDS)
        self._match: Match | None = None
        self._inputs: list[object] = []
        self._lookups: object = None
        self._troubles: list[Source] = []
        self._trusted_until = 0.0
        self._writes = 0

    def forget(self) -> None:
        """After a write of ours."""
        self._writes += 1
        self._trusted_until = 0.0

    async def match(
        self, groups: GroupList, snapshot: Snapshot, note: Callable[[Source], None]
    ) -> Match:
        match = self._match
        if match is None or not self._is_current(groups, snapshot):
            match = await self._rematch(groups, snapshot)
        for source in filter(None, (*self._troubles, match.doubt)):
            note(source)
        return match

    def _is_current(self, groups: GroupList, snapshot: Snapshot) -> bool:
        return (
            time.monotonic() < self._trusted_until
            and self._inputs[0] is groups
            and self._inputs[1] is snapshot.roster
        )

    async def _rematch(self, groups: GroupList, snapshot: Snapshot) -> Match:
        troubles: list[Source] = []
        names, writes = list(groups.by_name), self._writes
        lists = await Loaders(troubles.append).load_many(self._instances, names)
        self._update(groups, snapshot, dict(zip(names, lists, strict=True)))
        await self._lookup.catch_up()
        match = self._update(groups, snapshot, dict(zip(names, lists, strict=True)))
        self._troubles = list({source.state: source for source in troubles}.values())
        if writes == self._writes and not (troubles or match.doubt):
            self._trusted_until = time.monotonic() + self._recheck
        return match

    def _update(
        self,
        groups: GroupList,
        snapshot: Snapshot,
        instances: Mapping[str, InstanceList | UpstreamUnavailable],
    ) -> Match:
        lookup = self._lookup
        known = [each for each in instances.values() if isinstance(each, InstanceList)]
        inputs = [groups, snapshot.roster, *known]
        same = len(inputs) == len(self._inputs) and all(map(is_, inputs, self._inputs))
        if self._match and same and self._lookups == self._lookup_state():
            return self._match
        everyone = chain.from_iterable(each.instances for each in known)
        members = match_nodes(groups, everyone, snapshot.node_list, lookup.answers)
        lookup.follow(members.unmatched)
        undecided = [n for n in members.unmatched if (n.name, n.provider_id) not in lookup.answers]
        group_by_node: dict[str, NodeGroup | UpstreamUnavailable] = dict(members.group_by_node)
        if doubt := self._doubt(len(undecided)):
            error = UpstreamUnavailable(doubt.id, doubt.message)
            group_by_node |= {node.name: error for node in undecided}
        self._inputs, self._lookups, self._trusted_until = inputs, self._lookup_state(), 0.0
        self._match = Match(members, group_by_node, instances, doubt)
        return self._match

    def _lookup_state(self) -> object:
        return self._lookup.version, len(self._lookup.answers), str(self._lookup.error)

    def _doubt(self, undecided: int) -> Source | None:
        if not undecided:
            return None
        error, kind = self._lookup.error, SourceKind.AUTOSCALER
        message = f"the groups of {undecided} nodes are not known: {error or 'still asking'}"
        state = SourceState.UNAVAILABLE if error else SourceState.LOADING
        return Source(
            source_id(self._cluster_id, kind), self._cluster_id, kind, state, message=message
        )
