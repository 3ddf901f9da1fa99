"""Scoring a model on labelled files, at rest or as a stream."""
