"""A simulated externalgrpc cloud provider."""
