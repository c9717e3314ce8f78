"""Sums of capacities can be added up in their turn."""

from gateway.demo.objects import node
from resolvers.capacity.totals import add_capacities
from resolvers.kubernetes.kinds.node import template_node


def capacity_of(**shape):
    return template_node("c", node("n", **shape)).capacity


def test_two_subtotals_add_up():
    subtotal = add_capacities([capacity_of(gpus=8)])
    assert add_capacities([subtotal, subtotal]).total.gpu == 16


def test_the_grouping_changes_nothing():
    uncounted = capacity_of(labels={"nvidia.com/gpu.present": "true"})
    nodes = [capacity_of(gpus=8), capacity_of(cpu=3), uncounted, capacity_of(gpus=1, cpu="500m")]
    for cut in range(len(nodes) + 1):
        parts = [add_capacities(nodes[:cut]), *map(add_capacities, zip(nodes[cut:]))]
        assert add_capacities(parts) == add_capacities(nodes)
