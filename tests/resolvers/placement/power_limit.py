"""A made-up rule, as one module: a node's label bounds the GPU pods that it has power for."""

from resolvers.placement.rules.rule import UNLIMITED, Check, RejectionReason, Rule

LABEL = "example.com/power-for"


class _PowerLimit(Check):
    def room(self, node):
        if LABEL not in node.labels:
            return UNLIMITED
        return int(node.labels[LABEL]) or [(RejectionReason.INSUFFICIENT, "power", 1.0)]


POWER_LIMIT = Rule(lambda pods, _: _PowerLimit() if pods.demand.gpu.count else None)
