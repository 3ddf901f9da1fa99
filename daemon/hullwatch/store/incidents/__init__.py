"""Incidents, and what has been decided and announced of them."""
