"""The schemes by which nodes hand out GPUs."""
