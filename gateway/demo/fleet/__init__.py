"""The seeded fleet that fills the simulators."""
