"""Followed log files in, JSON Lines out."""
