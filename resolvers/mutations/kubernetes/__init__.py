"""Conditional writes to Kubernetes objects."""
