"""Real captures through the daemon under seeded faults, compared with an undisturbed run."""
