"""Mutations."""

Mutations: type | None = None
