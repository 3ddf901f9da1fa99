"""The one error that users are meant to read."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


class HullwatchError(Exception):
    """A fault that the user can mend. Its message is one line: the place, the cause and the cure."""


@contextmanager
def explained(place: object) -> Iterator[None]:
    """Say what the machine refused, such as a write to a full disk. `place` stands in where the error names no file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HullwatchError(f"{error.filename or place}: {error.strerror or error}.") from None
    except sqlite3.DatabaseError as error:
        raise HullwatchError(f"{place}: {error}. Check the disk; nothing unfinished was committed.") from None
