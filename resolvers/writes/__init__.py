"""Changes to upstreams, and the rules that every one of them obeys."""

from resolvers.writes.outcome import Code, Outcome, Refusal, UserError
from resolvers.writes.write import Write

__all__ = ["Code", "Outcome", "Refusal", "UserError", "Write"]
