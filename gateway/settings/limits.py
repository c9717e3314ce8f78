"""The `limits` block. Each default is well above what a dashboard or a router asks for."""

from pydantic import Field, PositiveInt

from resolvers.core.settings import Seconds
from resolvers.runtime.settings import UpstreamLimits

_RATE_WITH_AUTH = 60_000


class Limits(UpstreamLimits):
    body_bytes: PositiveInt = 1024 * 1024
    document_length: PositiveInt = 100_000
    tokens: PositiveInt = 5_000
    # An alias is repeated in every row of the answer.
    name_length: PositiveInt = 128
    # The standard introspection query is 15 deep. Far beyond 100, Python's stack ends.
    depth: int = Field(20, gt=0, le=100)
    aliases: PositiveInt = 200
    fields: PositiveInt = 2_000
    repeats: PositiveInt = 5_000
    variable_values: PositiveInt = 20_000
    cost: PositiveInt = 1_000_000
    entities: PositiveInt = 10_000
    operation_time: Seconds = Field(30.0, gt=0)
    in_flight: PositiveInt = 1_000
    subscriptions: PositiveInt = 2_000
    operations_per_socket: PositiveInt = 100
    rate_per_minute: PositiveInt | None = None

    def rate(self, *, with_auth: bool) -> int | None:
        """Without auth there is one caller, the machine's owner, who needs no default limit."""
        return self.rate_per_minute or (_RATE_WITH_AUTH if with_auth else None)
