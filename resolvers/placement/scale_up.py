"""What a node group would have to add for the replicas that do not fit."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.capacity.devices import without_claims
from resolvers.model.gpu import is_gpu_resource
from resolvers.model.node import HOSTNAME, Node
from resolvers.model.node_group import NodeGroup
from resolvers.model.pod import Pod
from resolvers.model.taints import is_transient
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet, demand_like
from resolvers.placement.rules import RULES
from resolvers.placement.trial import prepare, try_nodes

_NEW_HOST = "(new)"


class ScaleUpOption(NamedTuple):
    node_group: NodeGroup
    nodes_to_add: int
    nodes_coming: int
    within_max_size: bool
    # Of the nodes to add, together.
    hourly_price: float | None


class NewNodes:
    """Each group's next node, worked out again only when what it rests on has changed."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, Node | None]] = {}

    def of(
        self,
        group: str,
        template: Node | None,
        example: Node | None,
        daemons: Mapping[str, Pod],
        cluster: ClusterState,
    ) -> Node | None:
        basis = (template, example or daemons)
        if (known := self._known.get(group)) is None or known[0] != basis:
            known = self._known[group] = (
                basis,
                _new_node(template, example, daemons.values(), cluster),
            )
        return known[1]

    def keep(self, groups: Iterable[str]) -> None:
        self._known = {name: self._known[name] for name in groups if name in self._known}


def _new_node(
    template: Node | None, example: Node | None, daemons: Iterable[Pod], cluster: ClusterState
) -> Node | None:
    """A group's next node, with its DaemonSets running.

    A live `example` shows which those are. Without one, they are told from `daemons`, one pod of
    each DaemonSet in the cluster.
    """
    if template and example:
        template = _with_gpus_of(example, template)
    if (model := template or example) is None:
        return None
    taints = tuple(each for each in model.taints if not is_transient(each.key))
    # Its kubelet will give it a host name of its own.
    labels = model.labels | {HOSTNAME: _NEW_HOST}
    model = replace(model, id="", ready=True, schedulable=True, taints=taints, labels=labels)
    if example is not None:
        running = [pod for pod in example.pods or () if pod.is_daemon or pod.is_static]
    else:
        running = [pod for pod in daemons if _would_run_on(pod, model, cluster)]
    # A share names a card of the node that it came from.
    return compute_capacity(
        without_claims(model), tuple(replace(pod, shares=()) for pod in running), ()
    )


def _with_gpus_of(example: Node, template: Node) -> Node:
    """A provider knows nothing of GPU labels and sharing, which are set up after a node joins."""
    is_alike = template.instance_type in (None, example.instance_type)
    adds_gpus = example.capacity.allocatable.gpu and example.gpu_layout != template.gpu_layout
    if not (is_alike and adds_gpus):
        return template
    labels = {key: text for key, text in example.labels.items() if is_gpu_resource(key)}
    gone = dict.fromkeys(filter(is_gpu_resource, template.total), 0)
    gpus = gone | {name: n for name, n in example.total.items() if is_gpu_resource(name)}
    joined = replace(
        template,
        labels=labels | template.labels,
        total=template.total | gpus,
        allocatable=template.allocatable | gpus,
        gpu_layout=example.gpu_layout,
        # Slices name the node that they are of.
        name=example.name,
        devices=example.devices,
    )
    return compute_capacity(joined, (), ())


def _would_run_on(daemon: Pod, node: Node, cluster: ClusterState) -> bool:
    rules = (rule for rule in RULES if rule.selects_daemon_nodes)
    # Its node affinity only names the node that this one pod is for.
    daemon = replace(daemon, constraints=replace(daemon.constraints, node_affinity=None))
    accepted, _ = try_nodes(prepare(rules, PodSet(demand_like(daemon), 1), cluster), [node])
    return bool(accepted)


def option_for(
    group: NodeGroup, needed: int, *, target: int, coming: int, price: float | None
) -> ScaleUpOption:
    to_add = max(0, needed - coming)
    total = None if price is None else round(price * to_add, 6)
    return ScaleUpOption(group, to_add, coming, target + to_add <= group.max_size, total)


def cheapest_first(options: Iterable[ScaleUpOption]) -> list[ScaleUpOption]:
    return sorted(
        options,
        key=lambda each: (
            each.hourly_price is None,
            each.hourly_price or 0.0,
            not each.within_max_size,
            each.nodes_to_add,
            each.node_group.id,
        ),
    )
