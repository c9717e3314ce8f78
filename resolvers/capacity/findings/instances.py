"""Findings about a node group's machines."""

from collections.abc import Iterable, Iterator

from resolvers.model.finding import Finding, FindingKind
from resolvers.model.group_members import Members
from resolvers.model.node_group import Instance, InstanceState, NodeGroup


def of_instances(
    group: NodeGroup, instances: Iterable[Instance], members: Members | None
) -> Iterator[Finding]:
    """Without `members`, it cannot be told which instances have no node."""
    for each in instances:
        is_up = each.state in (InstanceState.RUNNING, InstanceState.UNKNOWN)
        if error := each.error:
            kind = FindingKind.INSTANCE_FAILED
            hint = (
                "Raise the quota, or scale a group in another zone or of another type."
                if error.out_of_resources
                else "Check the group's launch settings with the cloud provider."
            )
            problem = f"failed with {': '.join(filter(None, (error.code, error.message)))}"
        elif members and is_up and (group.name, each.provider_id) not in members.node_by_instance:
            kind, problem = FindingKind.INSTANCE_NOT_REGISTERED, "is up, but is no Kubernetes node"
            hint = "Unless it is still starting, check its kubelet and providerID, or delete it."
        else:
            continue
        message = f"Instance {each.provider_id} of {group.name} {problem.rstrip('.')}. {hint}"
        subject = f"{group.id}/{each.provider_id}"
        yield Finding.of(kind, group.cluster_id, subject, message, node_group=group)
