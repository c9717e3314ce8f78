"""Calls to an API server, with kubectl's rules for credentials."""
