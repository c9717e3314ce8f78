"""Subscriptions: run the selection again after a change, and tell what differs."""
