"""The 37 features of a minute of BGP updates (Batta et al. 2018), as docs/bgp.md defines them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

Path = tuple[Hashable, ...]
ORIGINS = ("origin_igp", "origin_egp", "origin_incomplete")
COUNTS = (
    "announcements", "withdrawals", "announced_prefixes", "withdrawn_prefixes",
    "duplicate_announcements", "implicit_withdrawals", "duplicate_withdrawals", *ORIGINS,
)  # fmt: skip
COMPARED_PATHS = 32
COMPARED_LENGTH = 255
REMEMBERED_ROUTES = 500_000
WITHDRAWN = 0


@dataclass(frozen=True)
class Update:
    """One UPDATE message. A route is a peer's way to a prefix."""

    size: int
    announced: Sequence[Hashable]
    withdrawn: Sequence[Hashable]
    path: Path = ()
    origin: int | None = None
    attributes: Hashable = None


class Routes:
    """What was last said of each route. Two generations bound the memory: the older goes when the newer is full."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def swap(self, route: Hashable, state: int) -> int | None:
        key = hash(route)
        before = self._newer.get(key, self._older.get(key))
        if len(self._newer) == REMEMBERED_ROUTES:
            self._older, self._newer = self._newer, {}
        self._newer[key] = state
        return before


class Minute:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._counts: Counter[str] = Counter()
        self._paths: Counter[Path] = Counter()
        self._messages = self._bytes = 0

    def add(self, update: Update) -> None:
        counts = self._counts
        self._messages += 1
        self._bytes += update.size
        if update.withdrawn:
            counts.update(withdrawals=1, withdrawn_prefixes=len(update.withdrawn))
        for route in update.withdrawn:
            counts["duplicate_withdrawals"] += self._routes.swap(route, WITHDRAWN) == WITHDRAWN
        if not update.announced:
            return
        counts.update(announcements=1, announced_prefixes=len(update.announced))
        if update.origin in range(len(ORIGINS)):
            counts[ORIGINS[update.origin or 0]] += 1
        self._paths[update.path] += 1
        state = hash((update.path, update.origin, update.attributes))
        for route in update.announced:
            if (before := self._routes.swap(route, state)) not in (None, WITHDRAWN):
                counts["duplicate_announcements" if before == state else "implicit_withdrawals"] += 1

    def features(self) -> dict[str, float]:
        """Means are rounded as in the published files, so that models trained on those read them alike."""
        paths = sorted(self._paths, key=len)
        ranks = np.linspace(0, len(paths) - 1, min(len(paths), COMPARED_PATHS)).round().astype(int)
        distances = [edit_distance(*pair) for pair in combinations((paths[r][:COMPARED_LENGTH] for r in ranks), 2)]
        longest, farthest = len(paths[-1]) if paths else 0, max(distances, default=0)
        return {
            **{name: self._counts[name] for name in COUNTS},
            "mean_path_length": _whole_mean([len(path) for path in self._paths.elements()]),
            "max_path_length": longest,
            "mean_unique_path_length": _whole_mean([len(path) for path in paths]),
            "max_edit_distance": farthest,
            "mean_edit_distance": _whole_mean(distances),
            "messages_per_second": round(self._messages / 60, 1),
            "mean_message_size": round(self._bytes / max(self._messages, 1)),
            **{f"max_path_length_is_{length}": longest == length for length in range(11, 21)},
            **{f"max_edit_distance_is_{distance}": farthest == distance for distance in range(7, 17)},
        }


def edit_distance(a: Path, b: Path) -> int:
    """The fewest insertions, deletions and substitutions that turn one path into the other.

    >>> edit_distance((1, 2, 3, 4), (1, 3, 5))
    2
    """
    above = list(range(len(b) + 1))
    for x in a:
        row = [above[0] + 1]
        for y, diagonal, straight in zip(b, above, above[1:], strict=False):
            row.append(min(diagonal + (x != y), straight + 1, row[-1] + 1))
        above = row
    return above[-1]


def _whole_mean(values: Sequence[int]) -> int:
    return int(fmean(values) + 0.5) if values else 0
