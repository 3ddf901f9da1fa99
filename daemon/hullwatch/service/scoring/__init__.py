"""The scorer: records in, verdicts and incidents out."""
