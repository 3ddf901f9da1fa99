"""Features that depend on earlier records."""
