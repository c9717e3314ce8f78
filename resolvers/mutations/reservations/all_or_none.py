"""Creates several reservations, and removes those that it made if one fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from resolvers.cache import RedisUnavailable
from resolvers.core.errors import UpstreamError
from resolvers.core.throttling import waiting_out_throttling
from resolvers.model.ids import make_id
from resolvers.model.reservation import Reservation
from resolvers.mutations.kubernetes.objects import Objects
from resolvers.mutations.kubernetes.stored import Json, Stored
from resolvers.mutations.outcome import Code, Outcome, UserError, WriteRefused
from resolvers.mutations.reservations.operations import name_taken
from resolvers.mutations.write import Write

Result = TypeVar("Result")

# As many as the client keeps connections for.
_AT_ONCE = 8
_MOST_NAMED = 20


async def create_all(
    write: Write, objects: Objects[Reservation], labels: dict[str, str], specs: dict[str, Json]
) -> Outcome:
    async def create(name: str) -> Stored[Reservation]:
        if made := await objects.create({"name": name, "labels": labels}, specs[name]):
            return made
        raise name_taken(write, name, "namePrefix")

    made, failures = await _in_batches(create, list(specs), stop_if=any)
    if not failures:
        return Outcome(_ids(write, list(made)))
    if not write.touched:
        raise next(iter(failures.values()))
    # When a whole batch fails the API server is gone, and each further one would only time out.
    with waiting_out_throttling():  # The creations may have used up their deadline.
        removed, _ = await _in_batches(
            lambda name: objects.delete(made[name]), list(made), stop_if=all
        )
    return _failed(write, failures, [name for name in made if name not in removed])


async def _in_batches(
    call: Callable[[str], Awaitable[Result]],
    names: Sequence[str],
    stop_if: Callable[[Iterable[bool]], bool],
) -> tuple[dict[str, Result], dict[str, BaseException]]:
    """Calls that are under way always run to their end, so that none takes effect unseen."""
    done: dict[str, Result] = {}
    failures: dict[str, BaseException] = {}
    for start in range(0, len(names), _AT_ONCE):
        some = names[start : start + _AT_ONCE]
        results = await asyncio.gather(*map(call, some), return_exceptions=True)
        for name, result in zip(some, results, strict=True):
            if isinstance(result, BaseException):
                failures[name] = result
            else:
                done[name] = result
        if stop_if(name in failures for name in some):
            break
    return done, failures


def _failed(write: Write, failures: dict[str, BaseException], left: list[str]) -> Outcome:
    errors = [_explain(name, failure) for name, failure in failures.items()]
    unconfirmed = [
        n for n, f in failures.items() if isinstance(f, UpstreamError) and f.maybe_applied
    ]
    if not unconfirmed and not left:
        return Outcome(user_errors=(errors[0],))
    names = [*left, *unconfirmed]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    message = (
        f"{errors[0].message}; these may exist and should be deleted:"
        f" {', '.join(names[:_MOST_NAMED])}{more}"
    )
    return Outcome(_ids(write, left), (UserError(Code.OUTCOME_UNKNOWN, message),))


def _explain(name: str, failure: BaseException) -> UserError:
    if isinstance(failure, WriteRefused):
        return failure.errors[0]
    if isinstance(failure, UpstreamError | RedisUnavailable):
        return UserError(Code.UPSTREAM_REJECTED, f"creating {name!r} failed: {failure}")
    raise failure


def _ids(write: Write, names: list[str]) -> tuple[str, ...]:
    return tuple(make_id("reservation", write.scope, name) for name in names)
