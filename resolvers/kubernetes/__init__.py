"""Kubernetes: a client, the kinds that are read, and the mirror that holds them."""
