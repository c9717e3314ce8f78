"""A Bacalhau orchestrator and its compute nodes."""
