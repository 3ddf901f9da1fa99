"""What a site remembers of its hosts, destinations and channels, and the compiled loops that keep it.

Each loop takes the records in their order of arrival, so the way they are cut into batches changes nothing.
"""
