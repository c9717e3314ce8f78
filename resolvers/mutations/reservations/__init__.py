"""The reservation mutations."""
