"""The daemon on a local broker, with `nsl-kdd` and default settings: `python -m benchmarks.daemon [PART...]`."""
