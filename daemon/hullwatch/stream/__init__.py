"""Kafka and file transports, the join, and commits."""
