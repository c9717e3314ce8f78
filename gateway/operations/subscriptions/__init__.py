"""Turns a subscription into a stream of encoded responses."""

from gateway.operations.subscriptions.registry import Subscriptions

__all__ = ["Subscriptions"]
