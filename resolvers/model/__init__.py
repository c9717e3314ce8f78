"""Immutable records, quantities, selectors and ids. Nothing here does I/O."""
