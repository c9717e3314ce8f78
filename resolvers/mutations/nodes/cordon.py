"""Cordoning and uncordoning."""

from resolvers.kubernetes.kinds.node import NODES
from resolvers.mutations.kubernetes.objects import Objects
from resolvers.mutations.outcome import Outcome
from resolvers.mutations.write import Write


async def set_schedulable(write: Write, schedulable: bool) -> Outcome:
    # The API server leaves the key out where it is false.
    await Objects(write, NODES).change(lambda _: {"unschedulable": not schedulable or None})
    return Outcome.of(write.id)
