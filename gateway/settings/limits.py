"""The `limits` block. Each default is well above what a dashboard or a router asks for."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from resolvers.core.settings import Seconds
from resolvers.runtime.settings import UpstreamLimits

_RATE_WITH_AUTH = 60_000
_MIB = 1024 * 1024


class Limits(UpstreamLimits):
    # A GET's URL can have 64 KiB, and a token with many groups 16.
    header_bytes: PositiveInt = 128 * 1024
    body_bytes: PositiveInt = _MIB
    request_time: Seconds = Field(30.0, gt=0)
    # Longer than the minute for which load balancers keep a connection, so that they close first.
    idle_time: Seconds = Field(75.0, gt=0)
    idle_connections: PositiveInt = 10_000
    # Every one of 5,000 nodes with its pods takes 25 MB.
    answer_bytes: PositiveInt = 48 * _MIB
    unsent_bytes: PositiveInt = 192 * _MIB
    send_time: Seconds = Field(60.0, gt=0)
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
    subscription_bytes: PositiveInt = 512 * _MIB
    subscription_bytes_per_caller: PositiveInt = 128 * _MIB
    reserve: float = Field(0.25, ge=0, le=1)
    operations_per_socket: PositiveInt = 100
    rate_per_minute: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_unsent_bytes(self) -> Self:
        if self.unsent_bytes < 3 * self.answer_bytes:
            raise ValueError(
                "unsent_bytes should be at least three times answer_bytes, or one long answer "
                "could close its own connection"
            )
        return self

    def rate(self, *, with_auth: bool) -> int | None:
        """Without auth there is one caller, the machine's owner, who needs no default limit."""
        return self.rate_per_minute or (_RATE_WITH_AUTH if with_auth else None)
