"""`hullwatch console`."""


def console() -> None:
    """Review incidents and label them in a browser."""
