"""The trainer: it drives the learner, and puts its models into service."""
