"""Runs GraphQL operations breadth-first: each field once, for all of its parents."""

from gateway.execution.budget import TooLarge, TooManyBytes, TooManyValues
from gateway.execution.executor import BreadthFirstExecutor, execute

__all__ = ["BreadthFirstExecutor", "TooLarge", "TooManyBytes", "TooManyValues", "execute"]
