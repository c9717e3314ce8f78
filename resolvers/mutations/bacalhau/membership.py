"""Approving, rejecting and deleting Bacalhau nodes, by their exact id."""

from resolvers.core.errors import UpstreamError
from resolvers.mutations import Code, Outcome, Write, WriteRefused
from resolvers.upstreams.bacalhau.orchestrator import Action, Orchestrator
from resolvers.upstreams.bacalhau.records import BacalhauMembership, BacalhauNodeList

# What the node's membership is afterwards. None: it is not listed.
_GOALS: dict[Action, BacalhauMembership | None] = {
    "approve": BacalhauMembership.APPROVED,
    "reject": BacalhauMembership.REJECTED,
    "delete": None,
}
# Bacalhau itself has finished with the call, so its list is final.
_FINAL_STATUSES = (200, 404, 409, 500)


async def change(write: Write, action: Action) -> Outcome:
    async with write.lock("bacalhau"):
        before = await _orchestrator(write).nodes.refresh()
        if write.name not in before.by_name:
            raise _not_found(write)
        if _membership(before, write.name) is not _GOALS[action]:
            _check_unambiguous(write, before)
            if not write.dry_run:
                await _send_and_confirm(write, action)
    return Outcome.of(write.id)


def _orchestrator(write: Write) -> Orchestrator:
    return write.upstream(Orchestrator, "orchestrator")


def _check_unambiguous(write: Write, listed: BacalhauNodeList) -> None:
    if longer := listed.extensions_of(write.name):
        message = (
            f"Bacalhau takes an id as a prefix, so it cannot tell {write.name!r} from"
            f" {longer[0]!r}; give one of them another name"
        )
        raise WriteRefused(Code.CONFLICT, message, *write.field)


async def _send_and_confirm(write: Write, action: Action) -> None:
    failure = await _send(write, action)
    found = _membership(await _orchestrator(write).nodes.refresh(), write.name)
    if found is _GOALS[action]:
        return
    if found is None:
        raise _not_found(write)
    if failure and failure.status not in _FINAL_STATUSES:
        raise failure  # it may yet arrive
    if failure:
        raise WriteRefused(Code.UPSTREAM_REJECTED, f"{failure}; the node is {found.value}")
    if action == "delete":
        message = "Bacalhau lists it again, as it does a node that still runs: stop or reject it"
        raise WriteRefused(Code.CONFLICT, message, *write.field)
    raise WriteRefused(
        Code.UPSTREAM_REJECTED, f"Bacalhau agreed, but the node is still {found.value}"
    )


async def _send(write: Write, action: Action) -> UpstreamError | None:
    """Returns the failures that reading back can explain."""
    try:
        await write.send(lambda: _orchestrator(write).update(action, write.name))
    except UpstreamError as error:
        if error.maybe_applied or error.status in _FINAL_STATUSES:
            return error
        raise
    return None


def _membership(listed: BacalhauNodeList, name: str) -> BacalhauMembership | None:
    node = listed.by_name.get(name)
    return node.membership if node else None


def _not_found(write: Write) -> WriteRefused:
    return WriteRefused(Code.NOT_FOUND, f"there is no {write.id[:300]!r}", *write.field)
