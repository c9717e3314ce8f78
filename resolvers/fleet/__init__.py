"""Immutable records and pure arithmetic. Nothing here does I/O."""
