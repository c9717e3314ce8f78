"""Federation: the types that other subgraphs can refer to, and `_entities`."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, Union

import strawberry

from resolvers.core.errors import BadUserInput
from resolvers.runtime.context import Context
from resolvers.runtime.joins import Column, together
from schema.core.fields import Argument, Finder, field, root
from schema.core.strawberry_internals import FederationAny, set_graphql_name

T = TypeVar("T", bound=type)


class Entity(NamedTuple):
    declared: type
    # The class of the records that stand for it.
    record: type
    find: Finder


ENTITIES: list[Entity] = []


def entity(record: type, find: Finder, description: str) -> Callable[[T], T]:
    def declare(cls: T) -> T:
        declared: T = strawberry.federation.type(cls, keys=["id"], description=description)
        ENTITIES.append(Entity(declared, record, find))
        return declared

    return declare


@strawberry.type(name="_Service", description="What a federation router needs to compose.")
class Service:
    sdl: str = field("This schema, with its federation directives.")


def entity_queries(prefix: str) -> type:
    """Call it once every entity has been declared."""
    finders = {prefix + each.declared.__name__: each.find for each in ENTITIES}

    async def answer(context: Context, representations: list[Any]) -> list[Any]:
        if same_type := _of_one_type(representations, finders):
            return list(await _find(context, *same_type))
        results: list[Any] = [None] * len(representations)
        positions, ids = defaultdict(list), defaultdict(list)
        for index, each in enumerate(representations):
            name, key = (each.get("__typename"), each.get("id")) if type(each) is dict else (0, 0)
            if type(name) is str and name in finders and type(key) is str:
                positions[name].append(index)
                ids[name].append(key)
            else:
                results[index] = _invalid_representation(name, finders)
        found = await together([_find(context, finders[name], ids[name]) for name in positions])
        for indexes, records in zip(positions.values(), found, strict=True):
            for index, record in zip(indexes, records, strict=True):
                results[index] = record
        return results

    # Routers poll it, and printing takes as long as hundreds of queries.
    service = cache(lambda schema: Service(sdl=schema.as_str()))

    members = tuple(sorted((each.declared for each in ENTITIES), key=lambda cls: cls.__name__))
    union = Annotated[Union[members], strawberry.union("_Entity")]  # type: ignore[valid-type]  # noqa: UP007

    @strawberry.type
    class Queries:
        _entities: list[union | None] = root(
            answer,
            "For federation routers. A representation that fails affects only its own position.",
            representations=Argument(list[FederationAny], "Each has `__typename` and `id`."),
        )

        @strawberry.field(name="_service", description="For federation routers.")
        def _service(self, info: strawberry.Info) -> Service:
            return service(info.schema)

    # Conversion to camel case would drop the underscore.
    set_graphql_name(Queries, "_entities", "_entities")
    return Queries


def _of_one_type(
    representations: list[Any], finders: dict[str, Finder]
) -> tuple[Finder, list[str]] | None:
    """What routers nearly always send, which needs no grouping by type."""
    try:
        [name] = {each["__typename"] for each in representations}
        ids = [each["id"] for each in representations]
        return (finders[name], ids) if set(map(type, ids)) == {str} else None
    except (KeyError, TypeError, ValueError):
        return None


async def _find(context: Context, find: Finder, ids: list[str]) -> Column:
    """A failure for one type leaves the other types' results alone."""
    try:
        return await find(context, ids)
    except Exception as error:
        return [error] * len(ids)


def _invalid_representation(name: object, finders: dict[str, Finder]) -> BadUserInput:
    if isinstance(name, str) and name in finders:
        return BadUserInput(f"A representation of {name} needs an `id` that is a string.")
    known = ", ".join(sorted(finders))
    return BadUserInput(f"A representation needs a `__typename` that is one of {known}.")


def type_resolver(prefix: str) -> Callable[..., str]:
    names = {each.record: prefix + each.declared.__name__ for each in ENTITIES}
    return lambda record, *_: names[type(record)]
