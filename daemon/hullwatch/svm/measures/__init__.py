"""`MeasureSVC`: SVMs on probability measures (Fang and Jia)."""
