"""From an analyst's label to the connection that it names."""
