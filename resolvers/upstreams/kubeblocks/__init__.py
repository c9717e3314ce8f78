"""KubeBlocks Cloud's admin API."""
