"""A simulated KubeBlocks Cloud."""
