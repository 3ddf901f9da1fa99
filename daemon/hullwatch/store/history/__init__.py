"""Every connection, as Parquet files by site and day."""

HISTORY_LOCK = "history.lock"
"""In the state folder. It is held while rows move, so that a backup finds each of them once."""
