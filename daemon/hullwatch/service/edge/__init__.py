"""The edge roles: sensors that send evidence, and the fusion centre."""
