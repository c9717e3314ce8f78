"""A simulated Bacalhau."""
