"""Finding intrusions with no labels: `python -m benchmarks.hunting [PART...]`."""
