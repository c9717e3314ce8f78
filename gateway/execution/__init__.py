"""Runs GraphQL operations breadth-first: each field once, for all of its parents."""

from gateway.execution.budget import TooLarge, TooManyBytes, TooManyValues
from gateway.execution.encoding import LargeResult
from gateway.execution.executor import Bound, Executable, Options
from gateway.execution.row_store import RowStore

__all__ = [
    "Bound",
    "Executable",
    "LargeResult",
    "Options",
    "RowStore",
    "TooLarge",
    "TooManyBytes",
    "TooManyValues",
]
