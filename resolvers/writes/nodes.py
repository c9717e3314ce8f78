"""Cordoning and uncordoning."""

from resolvers.writes.kubernetes import nodes_of
from resolvers.writes.outcome import Outcome
from resolvers.writes.write import Write


async def set_schedulable(write: Write, schedulable: bool) -> Outcome:
    # The API server leaves the key out where it is false.
    await nodes_of(write).change(lambda _: {"unschedulable": not schedulable or None})
    return Outcome.of(write.id)
