"""Kafka and file transports, the join, and offset commits."""
