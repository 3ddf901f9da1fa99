"""Alerts from one source and class within an hour are one thing to look at."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Strings

WINDOW = 3600
"""Windows follow the clock, so that every scorer, before and after a restart, gives an alert the same incident."""
REMEMBERED = 100_000


def incident_ids(sites: Strings, sources: Strings, classes: Strings, times: Floats) -> list[str]:
    keys = list(zip(sites.tolist(), sources.tolist(), classes.tolist(), (times // WINDOW).tolist(), strict=True))
    ids = {key: blake2b(repr(key).encode(), digest_size=6).hexdigest() for key in set(keys)}
    return [ids[key] for key in keys]


class OpenIncidents:
    """Tells the first alert of an incident from the rest."""

    def __init__(self, known: Iterable[str]) -> None:
        self._seen: dict[str, None] = dict.fromkeys(known)

    def first(self, incidents: Strings) -> Bools:
        first = np.zeros(len(incidents), dtype=bool)
        for row in np.flatnonzero(incidents != "").tolist():
            first[row] = self._seen.pop(incidents[row], True) is True
            self._seen[incidents[row]] = None
        if len(self._seen) > REMEMBERED:
            self._seen = dict.fromkeys(list(self._seen)[-REMEMBERED // 2 :])
        return first
