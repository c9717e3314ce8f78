"""The node group mutations."""
