"""What the scheduler considers and no rule of ours does."""

from resolvers.placement.rules import RULES

# By the path in a pod's spec that brings it into play.
_CONSTRAINTS = {
    "affinity.nodeAffinity": "node affinity",
    "affinity.podAffinity": "pod affinity and anti-affinity",
    "topologySpreadConstraints": "topology spread constraints",
    "containers.ports": "host ports",
    "volumes": "volume zones and attachment limits",
    "(its namespace)": "resource quotas",
    "priority": "preemption, and pods that are already waiting",
    "resourceClaims": "dynamic resource allocation",
    "(its node)": "NUMA and GPU interconnect topology",
}


def unchecked_rules() -> list[str]:
    handled = {field for rule in RULES for field in rule.fields}
    return [name for field, name in _CONSTRAINTS.items() if field not in handled]
