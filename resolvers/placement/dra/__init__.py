"""How the scheduler allocates devices to claims, for the rule `device_claims`."""
