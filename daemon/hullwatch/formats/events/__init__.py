"""The logs beside connections, read onto the schemas of `data/events.py`."""
