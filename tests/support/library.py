"""A small schema that has every kind of field the executor must handle."""

import asyncio
import enum
from dataclasses import dataclass
from datetime import date
from typing import Annotated, NewType

import strawberry

from gateway.execution import BreadthFirstExecutor

Words = NewType("Words", int)


def batched(function):
    """Declares a field by its ordinary resolver, and gives it `function` as its batch form."""
    return lambda resolver: strawberry.field(resolver, metadata={"batch": function})


@strawberry.enum
class Cover(enum.Enum):
    HARD = 1
    SOFT = 2


@strawberry.interface
class Named:
    name: str


@strawberry.type
class Reader(Named):
    age: int | None


@strawberry.type
class Robot(Named):
    charge: float


@strawberry.input
class Span:
    start_at: int = 0
    length: int | None = None


@dataclass
class ShelfRecord:
    name: str
    height: float


@dataclass
class BookRecord:
    id: str
    name: str
    pages: int
    words: int
    rating: float | None
    lent: bool
    cover: Cover
    printed: date | None
    tags: tuple[str, ...]
    grid: list[list[int | None] | None]
    home: ShelfRecord


SHELVES = [ShelfRecord(f"shelf-{number}", number / 2) for number in range(3)]
BOOKS = [
    BookRecord(
        id=f"b{number}",
        name=f"book-{number}",
        pages=100 + number,
        words=2**33 + number,
        rating=number / 4 if number % 3 else None,
        lent=number % 2 == 0,
        cover=Cover(number % 2 + 1),
        printed=date(2000, 1, 1 + number % 28) if number % 5 else None,
        tags=("new", "thick")[: number % 3],
        grid=[[number, None], None, []],
        home=SHELVES[number % 3],
    )
    for number in range(70)
]
PEOPLE = [Reader(name="first", age=30), Robot(name="second", charge=0.5), None]


def _on_shelf(shelf, first):
    return [book for book in BOOKS if book.home is shelf][:first]


def _cut(text, span):
    return text if span is None else text[span.start_at :][: span.length]


async def _shelves_of(_context, books):
    return tuple(book.home if book.pages % 7 else None for book in books)


@strawberry.type
class Shelf:
    name: str
    height: float

    @batched(lambda _context, shelves, first: [_on_shelf(shelf, first) for shelf in shelves])
    def books(self, first: int = 2) -> list["Book"]:
        return _on_shelf(self, first)


@strawberry.type
class Book:
    id: strawberry.ID
    name: str
    pages: int
    words: Words
    rating: float | None
    lent: bool
    cover: Cover
    printed: date | None
    tags: list[str]
    grid: list[list[int | None] | None] | None
    home: Shelf

    @batched(_shelves_of)
    def shelf(self) -> Shelf | None:
        return self.home if self.pages % 7 else None

    @batched(lambda _context, books, span: [_cut(book.name, span) for book in books])
    def excerpt(self, span: Span | None = None) -> str | None:
        return _cut(self.name, span)

    @strawberry.field
    def reader(self) -> Named | None:
        return PEOPLE[self.pages % 3]

    @strawberry.field
    async def review(self, stars: int = 3) -> str | None:
        await asyncio.sleep(0)
        if self.pages % 11 == 0:
            raise LookupError(f"{self.name} has no review")
        return "*" * stars


@strawberry.type
class Query:
    @batched(lambda _context, _roots, first: [BOOKS[:first]])
    def books(self, first: int = 70) -> list[Book] | None:
        return BOOKS[:first]

    @batched(lambda _context, _roots, first: [BOOKS[:first]])
    def loose_books(self, first: int = 70) -> list[Book | None]:
        return BOOKS[:first]

    @strawberry.field
    def shelves(self) -> list[Shelf] | None:
        return (shelf for shelf in SHELVES)

    @strawberry.field
    def visitors(self) -> list[Annotated[Reader | Robot, strawberry.union("Visitor")] | None]:
        return [asyncio.sleep(0, person) for person in PEOPLE]


def library_schema(query=Query, **options):
    words = strawberry.scalar(name="Words", serialize=int)
    return strawberry.Schema(
        query,
        types=[Reader, Robot],
        config=strawberry.schema.config.StrawberryConfig(scalar_map={Words: words}),
        execution_context_class=BreadthFirstExecutor,
        **options,
    )
