"""The node mutations."""
