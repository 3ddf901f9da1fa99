"""The label log, the labelled records, and the queue of connections to label."""
