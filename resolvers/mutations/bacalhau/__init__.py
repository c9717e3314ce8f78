"""The Bacalhau mutations."""
