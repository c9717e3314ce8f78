"""What draining nodes would do to their pods."""
