"""The scoring loop, the retrainer, metrics and health."""
