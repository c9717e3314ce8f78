"""Changes to upstreams, and the rules that every one of them obeys."""

from resolvers.mutations.outcome import Code, Outcome, UserError, WriteRefused
from resolvers.mutations.write import Write

__all__ = ["Code", "Outcome", "UserError", "Write", "WriteRefused"]
