"""The one error that users are meant to read."""


class HullwatchError(Exception):
    """A fault that the user can mend. Its message is one line: the place, the cause and the cure."""
