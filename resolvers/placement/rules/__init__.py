"""The scheduling rules."""
