"""With `--follow`, incident documents as JSON Lines. The last line with an id replaces the earlier ones."""

import os
from collections.abc import Sequence
from pathlib import Path

from hullwatch.errors import explained

MOST_BYTES = 64 << 20


def append_incidents(path: Path, documents: Sequence[bytes]) -> None:
    """A full file is renamed to end in `.1`, in place of the one before it."""
    with explained(path):
        if path.exists() and path.stat().st_size > MOST_BYTES:
            path.replace(f"{path}.1")
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            size = file.seek(0, os.SEEK_END)
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"  # By a kill, or a full disk.
            file.write(b"\n" * torn + b"\n".join((*documents, b"")))
