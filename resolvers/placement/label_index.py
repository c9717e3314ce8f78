"""A cluster's bound pods by the values of the labels that selectors have asked about."""

from collections.abc import Iterable, Mapping
from itertools import chain

from resolvers.model.node import Node
from resolvers.model.pod import Pod

_MOST_KEYS = 16

# By value, and then by node.
_Entries = dict[str, dict[str, list[Pod]]]


class LabelIndex:
    """It outlasts snapshots: each use reads only the nodes whose pods differ from the last use."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[Pod, ...]] = {}
        # The one that was used last comes last.
        self._keys: dict[str, _Entries] = {}

    def pods(self, nodes: Mapping[str, Node], key: str, values: Iterable[str]) -> list[Pod]:
        self._follow(nodes)
        if (entries := self._keys.pop(key, None)) is None:
            entries = {}
            for name, pods in self._nodes.items():
                _add(entries, key, name, pods)
        self._keys[key] = entries
        if len(self._keys) > _MOST_KEYS:
            del self._keys[next(iter(self._keys))]
        found = (entries[value].values() for value in dict.fromkeys(values) if value in entries)
        return list(chain.from_iterable(chain.from_iterable(found)))

    def _follow(self, nodes: Mapping[str, Node]) -> None:
        known = self._nodes
        changed = {
            n: node.pods or () for n, node in nodes.items() if known.get(n, ()) is not node.pods
        }
        for name, pods in (changed | dict.fromkeys(known.keys() - nodes.keys(), ())).items():
            before = known.pop(name, ())
            if pods:
                known[name] = pods
            for key, entries in self._keys.items():
                _remove(entries, key, name, before)
                _add(entries, key, name, pods)


def _add(entries: _Entries, key: str, node_name: str, pods: Iterable[Pod]) -> None:
    for pod in pods:
        if key in pod.labels:
            entries.setdefault(pod.labels[key], {}).setdefault(node_name, []).append(pod)


def _remove(entries: _Entries, key: str, node_name: str, pods: Iterable[Pod]) -> None:
    for value in {pod.labels[key] for pod in pods if key in pod.labels}:
        del entries[value][node_name]
        if not entries[value]:
            del entries[value]
