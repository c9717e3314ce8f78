"""Turns a subscription into a stream of encoded responses."""

from gateway.live.feeds import Live

__all__ = ["Live"]
