"""What a field tells the cost limit about itself."""

from typing import NamedTuple

from graphql import GraphQLField

from schema.core.strawberry_internals import metadata_of


class CostWeight(NamedTuple):
    """Need not be exact: the executor also counts the real values, against the same limit."""

    # Of a list that is not paged. Typical rather than largest, since a caller has no `first` with
    # which to shorten it.
    list_length: int | None = None
    # For a field that scans a whole fleet however little it returns, in values returned. Charged
    # each time that the field appears in the document, whatever the number of parents.
    search: int = 0


DEFAULT_WEIGHT = CostWeight()


def weight_of(field: GraphQLField) -> CostWeight:
    weight: CostWeight = metadata_of(field).get("cost", DEFAULT_WEIGHT)
    return weight
