"""Where each node's capacity goes, its totals, and findings. Nothing here does I/O."""
