"""Reads the manifest that someone is about to apply. Errors name places, and never values."""
