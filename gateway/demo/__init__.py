"""Simulated upstreams that speak the real protocols, and a fleet to fill them with."""
