"""The exact solver that the batch estimators share: SMO, working sets, and the repair loop over all rows."""
