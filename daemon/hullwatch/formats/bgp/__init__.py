"""BGP update dumps, as one record a minute."""
