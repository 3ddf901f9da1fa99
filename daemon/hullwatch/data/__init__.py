"""The values that pass between packages: batches, verdicts and labels."""
