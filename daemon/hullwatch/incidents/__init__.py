"""Grouping, ranking and suppression of alerts."""
