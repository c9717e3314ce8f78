"""Bacalhau compute nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from resolvers.core.errors import UpstreamUnavailable
from resolvers.model.node import Node
from resolvers.model.selector import Selector
from resolvers.model.source import SourceKind
from resolvers.queries.paging import Page, Window
from resolvers.runtime.context import Context
from resolvers.runtime.joins import Column, finder, together
from resolvers.upstreams.bacalhau.orchestrator import Orchestrator
from resolvers.upstreams.bacalhau.records import (
    BacalhauMembership,
    BacalhauNode,
    BacalhauNodeList,
    ComputeConfig,
)

NODE_LABEL = "fleetgraph/node"


@dataclass(kw_only=True)
class BacalhauNodeFilter:
    labels: Selector | None = None
    connected: bool | None = None
    memberships: Sequence[BacalhauMembership] | None = None


def _matches(node: BacalhauNode, wanted: BacalhauNodeFilter) -> bool:
    return (
        (wanted.labels is None or wanted.labels.matches(node.labels))
        and wanted.connected in (None, node.connected)
        and (wanted.memberships is None or node.membership in wanted.memberships)
    )


async def lists_of(
    context: Context, names: Iterable[str]
) -> dict[str, BacalhauNodeList | UpstreamUnavailable]:
    """Of those orchestrators that the caller may see."""
    known = context.fleet_wide(Orchestrator)
    visible = [known[name] for name in dict.fromkeys(names) if name in known]
    lists = await together([context.loaders.load_many(each.nodes, [""]) for each in visible])
    return {each.scope: listed for each, [listed] in zip(visible, lists, strict=True)}


async def page(context: Context, filter: BacalhauNodeFilter | None = None, **paging: Any) -> Page:
    window, wanted = Window(**paging), filter or BacalhauNodeFilter()
    lists = (await lists_of(context, context.upstreams)).values()
    known = [each for each in lists if isinstance(each, BacalhauNodeList)]
    nodes = [node for each in known for node in each.nodes if _matches(node, wanted)]
    return window.page(nodes, context.degraded_among(context.upstreams, [SourceKind.BACALHAU]))


async def _referred_to(context: Context, references: Column) -> Column:
    lists = await lists_of(context, (each.cluster_id for each in references))
    return [
        listed.by_name.get(each.name)
        if isinstance(listed := lists.get(each.cluster_id), BacalhauNodeList)
        else listed
        for each in references
    ]


find = finder("bacalhau", _referred_to)


async def config(context: Context, nodes: Column) -> Column:
    lists = await lists_of(context, (node.orchestrator for node in nodes))
    configs = await together([_configs(context, *each) for each in lists.items()])
    by_orchestrator = dict(zip(lists, configs, strict=True))
    return [by_orchestrator[node.orchestrator].get(node.name) for node in nodes]


async def _configs(
    context: Context, name: str, listed: BacalhauNodeList | UpstreamUnavailable
) -> Mapping[str | None, ComputeConfig | UpstreamUnavailable]:
    """By node name. A failing agent's error goes to the node that it is, or seems to be."""
    orchestrator = context.fleet_wide(Orchestrator)[name]
    answers = await context.loaders.load_many(orchestrator.configs, list(orchestrator.agents))
    found: dict[str | None, ComputeConfig | UpstreamUnavailable] = {}
    for agent, answer in zip(orchestrator.agents.values(), answers, strict=True):
        if isinstance(answer, ComputeConfig):
            found[answer.node_name] = answer
        elif isinstance(listed, BacalhauNodeList):
            found.setdefault(agent.node_name or listed.name_at(agent.host), answer)
    return found


def machine(context: Context, nodes: Column) -> Column:
    found: list[Node | UpstreamUnavailable | None] = []
    for node in nodes:
        try:
            label = node.labels.get(NODE_LABEL)
            found.append(_labelled(context, label) if label else _at(context, node.address))
        except UpstreamUnavailable as error:
            found.append(error)
    return found


def _labelled(context: Context, label: str) -> Node | None:
    cluster_id, _, name = label.partition("/")
    cluster = context.clusters.get(cluster_id)
    return ((cluster and context.nodes(cluster)) or {}).get(name)


def _at(context: Context, address: str | None) -> Node | None:
    """Private addresses repeat across clusters, so one that several nodes have names none."""
    found, failure = [], None
    for cluster in context.clusters.values() if address else ():
        try:
            if (snapshot := context.with_nodes(cluster)) and snapshot.nodes:
                names = snapshot.identities.names_by_address.get(address or "", ())
                found += [snapshot.nodes[name] for name in names]
        except UpstreamUnavailable as error:
            failure = error
    if failure and not found:
        raise failure
    return found[0] if len(found) == 1 else None
