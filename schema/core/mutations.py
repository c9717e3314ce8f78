"""The one way to declare a mutation, and the types that all of them share."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import reduce
from typing import Annotated, Any

import strawberry
from msgspec.structs import replace

from resolvers.core.caller import Role
from resolvers.model.ids import IdKind
from resolvers.mutations import Code, Outcome
from resolvers.mutations.request import Declaration, Request
from resolvers.mutations.runner import attempt
from resolvers.runtime.context import Context
from schema.core.arguments import serialize_arguments
from schema.core.strawberry_internals import StrawberryField, graphql_info, to_camel_case

strawberry.enum(
    Code,
    name="UserErrorCode",
    description=(
        "Why a write was refused or failed. After OUTCOME_UNKNOWN it may have happened: the"
        " upstream did not answer, and reading back could not tell."
    ),
)


@strawberry.type(description="A failure that the caller can act on.")
class UserError:
    code: Code = strawberry.field(description="Its kind.")
    message: str = strawberry.field(description="What went wrong, for a person to read.")
    field: list[str] | None = strawberry.field(
        description="The path to the argument at fault, list positions included. Null if none is."
    )


@strawberry.input(description="What every mutation accepts.")
class WriteOptions:
    dry_run: bool = strawberry.field(
        default=False,
        description="Make every check, and change nothing. The payload holds the"
        " unchanged object, or none for a create or delete.",
    )
    idempotency_key: str | None = strawberry.field(
        default=None,
        description=(
            "For 24 hours, a repeat by the same caller gets the first outcome and writes nothing."
            " The same key with other arguments is a CONFLICT. A dry run ignores it."
        ),
    )
    expected_revision: str | None = strawberry.field(
        default=None,
        description="A CONFLICT unless the pool or reservation is still at this revision.",
    )


@strawberry.type
class Payload:
    """The base of every payload type, whose parent is an Outcome."""

    user_errors: list[UserError] = strawberry.field(description="Empty when the write succeeded.")


@strawberry.type(description="The outcome of a deletion.")
class DeletePayload(Payload):
    @strawberry.field(description="What was deleted. Null on failure, and in a dry run.")
    @staticmethod
    def deleted_id(outcome: strawberry.Parent[Outcome]) -> strawberry.ID | None:
        return strawberry.ID(outcome.ids[0]) if outcome.ids else None


async def written(
    outcome: Outcome,
    info: strawberry.Info,
    find: Callable[[Context, Any], Sequence[Any] | Awaitable[Sequence[Any]]],
) -> Any:
    """The object of a payload as it is now. `find` looks up records by id."""
    if not outcome.ids:
        return None
    found = find(info.context, outcome.ids[:1])
    [record] = await found if inspect.isawaitable(found) else found
    if isinstance(record, Exception):
        raise record
    return record


def mutation(
    payload: type[Payload], role: Role, *, kind: IdKind, target: str, description: str
) -> Callable[[Callable[..., Awaitable[Outcome]]], StrawberryField]:
    """Declares `work(write, **arguments)` as a mutation that needs `role` on its target's cluster.

    `target` is the Python path to the argument that holds an id of that `kind`, or, if it ends
    in `cluster`, the id of the cluster in which one is to be made.
    """
    path = target.split(".")
    field = tuple(to_camel_case(part.rstrip("_")) for part in path)

    def declare(work: Callable[..., Awaitable[Outcome]]) -> StrawberryField:
        declaration = Declaration(to_camel_case(work.__name__), role, kind, field)

        async def resolve(
            info: strawberry.Info, options: WriteOptions | None = None, **arguments: Any
        ) -> Outcome:
            target_id = reduce(getattr, path[1:], arguments[path[0]])
            given = serialize_arguments(
                graphql_info(info).parent_type.fields[info.field_name].args, arguments
            )
            request = Request(declaration, target_id, given, **vars(options or _DEFAULT))
            outcome = await attempt(info.context, request, lambda write: work(write, **arguments))
            has_no_object = request.dry_run and (declaration.creates or payload is DeletePayload)
            return replace(outcome, ids=() if has_no_object else outcome.ids, arguments=arguments)

        _set_signature(resolve, work, payload)
        declared: StrawberryField = strawberry.field(
            resolve, description=f"{description} Needs the {role} role.", metadata={"role": role}
        )
        return declared

    return declare


_DEFAULT = WriteOptions()
_Options = Annotated[
    WriteOptions | None, strawberry.argument(description="Dry run, idempotency and revision.")
]


def _set_signature(resolve: Any, work: Callable[..., object], payload: type[Payload]) -> None:
    """Gives `resolve` the signature that Strawberry should see."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    _, *own = inspect.signature(inspect.unwrap(work), eval_str=True).parameters.values()
    parameters = [
        inspect.Parameter("info", keyword, annotation=strawberry.Info),
        *(parameter.replace(kind=keyword) for parameter in own),
        inspect.Parameter("options", keyword, annotation=_Options, default=strawberry.UNSET),
    ]
    resolve.__signature__ = inspect.Signature(parameters, return_annotation=payload | None)
    resolve.__name__, resolve.__module__ = work.__name__, work.__module__
