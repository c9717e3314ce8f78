"""Amounts of resources."""

import strawberry

from resolvers.runtime.joins import each
from schema.core.fields import Argument, batch, field
from schema.core.scalars import Bytes

RESOURCE_NAME = Argument(str, "A Kubernetes resource name, such as nvidia.com/gpu.")
amount_named = each(lambda resources, name: resources.amount(name))


@strawberry.type(description="An amount of one resource, in Kubernetes' own count.")
class ResourceAmount:
    name: str = field("The resource's name.")
    amount: float = field("Cores for cpu; else bytes or units, as kubectl shows it.")


@strawberry.type(description="Amounts of several resources.")
class Resources:
    cpu: float = field("Cores.")
    memory: Bytes = field("Main memory.")
    gpu: float | None = field(
        "Physical cards. A share counts as its fraction of a card: 1/replicas for a time slice, its"
        " part of the memory for a vGPU, its"
        " compute slices over the card's for MIG. A HAMi card is used to the larger of its summed"
        " memory and summed core fractions, at most 1, and fully once its slots run out; so pods'"
        " own figures can add up to more. Null when it cannot be told, as for a share that has no"
        " node yet. Sums skip such parts. Pods that share a DRA claim take equal parts of it."
    )
    ephemeral_storage: Bytes = field("Local scratch space.")
    pods: int = field("Pod slots.")
    amount: float = batch(
        amount_named,
        "Any resource in Kubernetes' own count, as kubectl shows it. 0 when absent.",
        name=RESOURCE_NAME,
    )
    all: list[ResourceAmount] = field("Every resource that is present, by name.")


@strawberry.type(
    description=(
        "Per resource, total + overcommitted = requested + reserved + free + unavailable. Those"
        " five are null while a counted node's pods or reservations are unknown. A saved file with"
        " no pod in it has unknown pods."
    )
)
class Capacity:
    total: Resources = field("The nodes' status.capacity.")
    allocatable: Resources = field("The nodes' status.allocatable.")
    requested: Resources | None = field(
        "Effective requests of bound, unfinished pods, by the scheduler's rules."
    )
    reserved: Resources | None = field(
        "Held by available or waiting reservations on usable nodes, less the pods that carry"
        " their uid."
    )
    free: Resources | None = field(
        "What a new pod that tolerates the node's taints could take. Zero on an unready or"
        " cordoned node."
    )
    unavailable: Resources | None = field(
        "The rest: system and Koordinator node reserve, failed cards, the idle part of unready or"
        " cordoned nodes."
    )
    overcommitted: Resources | None = field("What is promised beyond the total.")
    free_whole_gpus: int | None = field(
        "Free cards with no share of them taken. Null when that cannot be told."
    )
    uncounted_gpu_nodes: int = field(
        "Nodes with accelerators that the `gpu` figures leave out. Above zero, those figures are"
        " lower bounds, and each such node has a GPUS_NOT_COUNTED finding."
    )


@strawberry.type(description="CPU and memory, from an upstream that reports nothing else.")
class CpuMemory:
    cpu: float | None = field("Cores. Null when not reported.")
    memory: Bytes | None = field("Null when not reported.")
