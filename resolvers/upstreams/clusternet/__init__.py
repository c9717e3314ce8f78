"""Clusternet children, reached through their hub."""
