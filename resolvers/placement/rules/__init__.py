"""The scheduling rules. To add one, write its module and list it here."""

from resolvers.placement.rules.allocate_policy import ALLOCATE_POLICY
from resolvers.placement.rules.node_selector import NODE_SELECTOR
from resolvers.placement.rules.resources import RESOURCES
from resolvers.placement.rules.rule import Rule
from resolvers.placement.rules.same_topology import SAME_TOPOLOGY
from resolvers.placement.rules.taints import TAINTS

RULES: list[Rule] = [NODE_SELECTOR, RESOURCES, TAINTS, SAME_TOPOLOGY, ALLOCATE_POLICY]
