"""The daemon on a local broker: `python -m benchmarks.daemon [PART...]`."""
