"""The node group mutations."""

from collections.abc import Sequence
from functools import partial

from resolvers.fleet.group_members import instance_of
from resolvers.fleet.node import Node
from resolvers.fleet.node_group import InstanceState
from resolvers.writes import Outcome, Write
from resolvers.writes import node_group_checks as checks
from resolvers.writes.node_group_editor import GroupEditor, GroupState, Step, editing
from resolvers.writes.pool_checks import wanted_nodes


async def set_target_size(write: Write, size: int) -> Outcome:
    async with editing(write) as editor:
        if delta := size - editor.before.target:
            checks.check_size(write, editor, size)
            call = partial(editor.provider.resize, write.name, delta)
            await editor.apply(Step(call, size, lambda after, _: after.target == size))
    return Outcome.of(write.id)


async def delete_nodes(write: Write, ids: Sequence[str], *, force: bool) -> Outcome:
    wanted = wanted_nodes(write, ids)
    async with editing(write) as editor:
        if nodes := await checks.members_to_delete(write, editor, wanted):
            await checks.check_not_just_deleted(editor, nodes, wanted)
            checks.check_minimum(editor, len(nodes))
            if not force:
                await checks.check_drained(write, nodes, wanted)
            await editor.apply(_deletion(editor, nodes))
    return Outcome.of(write.id)


def _deletion(editor: GroupEditor, nodes: Sequence[Node]) -> Step:
    target = editor.before.target - len(nodes)
    # A provider's ids may be of a form that cannot be told from a node.
    ids = {n.name: i.provider_id for n in nodes if (i := instance_of(n, editor.before.instances))}

    def removed(after: GroupState) -> list[str]:
        staying = {e.provider_id for e in after.instances if e.state is not InstanceState.DELETING}
        return [name for name, id in ids.items() if id not in staying]

    def is_done(after: GroupState, accepted: bool) -> bool:
        # Instance lists can lag. But a lower target alone may also be the autoscaler's own work.
        trust_target = accepted or len(ids) < len(nodes)
        return len(removed(after)) == len(nodes) or (trust_target and after.target <= target)

    call = partial(editor.provider.delete_nodes, editor.group.name, nodes)
    return Step(call, target, is_done, removed, tuple(node.id for node in nodes))
