"""Runs GraphQL operations breadth-first: each field once, for all of its parents."""

from gateway.execution.budget import TooManyValues
from gateway.execution.executor import BreadthFirstExecutor, execute

__all__ = ["BreadthFirstExecutor", "TooManyValues", "execute"]
