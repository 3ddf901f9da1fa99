"""Recent connections, as compressed columns."""
