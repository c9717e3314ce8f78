"""A simulated pool backend."""
