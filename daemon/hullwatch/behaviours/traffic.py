"""A batch as the behaviours take it, and what each gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.behaviours.fading import fading_sums
from hullwatch.behaviours.profiles import ProfileTable, Slots
from hullwatch.behaviours.subjects import Keys, Subject, Subjects, mix
from hullwatch.data.arrays import Bools, Floats, Strings
from hullwatch.data.flows import Flows


class Traffic(Subjects):
    def __init__(self, flows: Flows, starts: Floats, ends: Floats, hours: Floats, sites: Keys) -> None:
        super().__init__(flows)
        self.starts, self.ends, self.hours, self.sites = starts, ends, hours, sites
        self.repeated = np.zeros(len(flows), bool)
        self.unclaimed = np.ones(len(flows), bool)
        """False once a connection is part of some behaviour. Later ones do not see it."""

    @cached_property
    def counted(self) -> Bools:
        """False for a repeated record, and for one of a connection that is still open."""
        return np.asarray(~self.repeated & (self.flows.ongoing != 1))

    def locate(self, table: ProfileTable, taken: Bools, *columns: NDArray[Any]) -> Slots:
        """The profiles with these columns as their key. Sites may use the same addresses, so each has its own."""
        return table.locate(mix(self.sites, *columns), self.hours, taken)

    def profile(self, table: ProfileTable, subject: Subject) -> "Profiled":
        own, keys = self.of(subject)
        own = own & self.unclaimed
        return Profiled(subject, table, keys, self.locate(table, own, keys))


@dataclass(frozen=True)
class Profiled:
    subject: Subject
    table: ProfileTable
    keys: Keys
    at: Slots

    @property
    def taken(self) -> Bools:
        taken = np.zeros(len(self.keys), bool)
        taken[self.at.rows] = True
        return taken

    def run(self, loop: Callable[..., Any], part: str, *columns: NDArray[Any]) -> Any:
        """Run a behaviour's loop over its part of the profiles, and these columns of their connections."""
        return loop(self.table[part], self.at.slots, self.at.fresh, *(column[self.at.rows] for column in columns))

    def fading(self, part: str, times: Floats, terms: Floats, seconds: float, least: float = 0.0) -> Floats:
        """The profiles' fading sums. `terms` has one for each profiled connection."""
        at = self.at
        return fading_sums(self.table[part], at.slots, at.fresh, times[at.rows], terms, float(seconds), least)


@dataclass(frozen=True)
class Evidence:
    """Each array has a value for each profiled connection, as things stood when it arrived."""

    profiled: Profiled
    kinds: Mapping[str, Floats]
    """The evidence for each kind of behaviour. Where several have enough, the first names the finding."""
    measures: Mapping[str, Floats] = field(default_factory=dict)
    notes: Strings | None = None
    restart: Bools | None = None
    """Where the activity is back at its usual level, so that the totals start anew."""
