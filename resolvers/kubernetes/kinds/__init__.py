"""The kinds of object that a mirror follows."""
