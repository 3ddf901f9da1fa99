"""From evidence to incidents: grouping, ranking, wording, dismissal and suppression."""
