"""`IncrementalSVM`: SVMs that learn and forget one sample at a time (Myint and Meesad 2009)."""
