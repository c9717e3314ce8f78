"""The scheduling rules. To add one, write its module and list it here."""

from resolvers.placement.rules.allocate_policy import ALLOCATE_POLICY
from resolvers.placement.rules.gates import GATES
from resolvers.placement.rules.host_ports import HOST_PORTS
from resolvers.placement.rules.node_name import NODE_NAME
from resolvers.placement.rules.node_selector import NODE_SELECTOR
from resolvers.placement.rules.nominated_pods import NOMINATED_PODS
from resolvers.placement.rules.pod_affinity import POD_AFFINITY
from resolvers.placement.rules.pod_anti_affinity import POD_ANTI_AFFINITY
from resolvers.placement.rules.preemption import PREEMPTION
from resolvers.placement.rules.resources import RESOURCES
from resolvers.placement.rules.rule import Rule
from resolvers.placement.rules.same_topology import SAME_TOPOLOGY
from resolvers.placement.rules.scheduler_name import SCHEDULER_NAME
from resolvers.placement.rules.taints import TAINTS
from resolvers.placement.rules.topology_spread import TOPOLOGY_SPREAD
from resolvers.placement.rules.volumes import VOLUMES

RULES: list[Rule] = [
    GATES,
    SCHEDULER_NAME,
    NODE_NAME,
    NODE_SELECTOR,
    NOMINATED_PODS,
    RESOURCES,
    TAINTS,
    HOST_PORTS,
    VOLUMES,
    TOPOLOGY_SPREAD,
    POD_AFFINITY,
    POD_ANTI_AFFINITY,
    SAME_TOPOLOGY,
    ALLOCATE_POLICY,
    PREEMPTION,
]
