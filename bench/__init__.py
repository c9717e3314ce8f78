"""The benchmarks: `python -m bench`. docs/benchmarks.md has the method."""
