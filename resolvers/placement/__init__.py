"""Where pods fit, why not, and what scaling up would take. Nothing here does I/O."""
