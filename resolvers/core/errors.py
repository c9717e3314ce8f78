"""Every expected failure.

FleetError                  shown to the caller, with `extensions.code`
├── BadUserInput
├── Unauthenticated
├── Forbidden
├── LimitExceeded
└── UpstreamUnavailable
UpstreamError               one failed call; becomes a source's state, or a userError in a write
├── ReplyTooLarge
└── UnreadableVersion
SettingsError               stops a command with one line
"""

from typing import ClassVar


class FleetError(Exception):
    code: ClassVar[str]

    @property
    def extensions(self) -> dict[str, object]:
        """graphql-core copies this attribute into the error that it reports."""
        return {"code": self.code}


class BadUserInput(FleetError):
    code = "BAD_USER_INPUT"


class Unauthenticated(FleetError):
    code = "UNAUTHENTICATED"


class Forbidden(FleetError):
    code = "FORBIDDEN"


class LimitExceeded(FleetError):
    code = "LIMIT_EXCEEDED"


class UpstreamUnavailable(FleetError):
    code = "UPSTREAM_UNAVAILABLE"

    def __init__(self, source_id: str, reason: str | None) -> None:
        super().__init__(f"{source_id} has no data to serve: {reason or 'it has not answered yet'}")
        self.source_id = source_id

    @property
    def extensions(self) -> dict[str, object]:
        return {"code": self.code, "source": self.source_id}


class UpstreamError(Exception):
    """The message reaches callers and logs, so it never holds a credential or a raw body."""

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        status: int | None = None,
        retry_after: float | None = None,
        maybe_applied: bool = False,
    ) -> None:
        super().__init__(message)
        self.hint = hint
        self.status = status
        self.retry_after = retry_after
        # The request may have arrived although no answer did: a write must read back.
        self.maybe_applied = maybe_applied


class ReplyTooLarge(UpstreamError):
    def __init__(self, what: str, limit: int, *, maybe_applied: bool = False) -> None:
        super().__init__(
            f"{what} has more than {limit:,} bytes (limits.upstream_reply_bytes)",
            hint="raise limits.upstream_reply_bytes",
            maybe_applied=maybe_applied,
        )


class UnreadableVersion(UpstreamError):
    """A Kubernetes kind is there only in API versions that this release does not know."""


class SettingsError(Exception):
    pass
