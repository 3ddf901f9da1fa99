"""The fields that a format reads, and the typed rows that every syntax gives it."""
