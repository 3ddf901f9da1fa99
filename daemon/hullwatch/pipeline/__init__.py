"""A pipeline is data: its settings, and how they are loaded."""
