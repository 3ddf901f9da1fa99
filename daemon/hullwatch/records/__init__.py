"""Formats in, batches out; traffic windows."""
