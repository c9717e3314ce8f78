"""Subscriptions."""

Subscription: type | None = None
