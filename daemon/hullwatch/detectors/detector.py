"""What a detector declares, and what it gives for a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hullwatch.data.arrays import Bools
from hullwatch.data.categorical import Categorical
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import Observed, Sign
from hullwatch.detectors.story import Story
from hullwatch.profiles.logs import CONN
from hullwatch.profiles.traffic import Profiles, Subject, Traffic

DAY = 86_400
PAUSE_SECONDS, LONGEST_SECONDS = 2 * DAY, 7 * DAY
"""A scan or the like is another incident after so long a pause, and at the latest after so long."""


@dataclass(frozen=True)
class Reading:
    """The signs of one subject. Each column has a value for every record of the batch, as of its arrival."""

    subject: Subject
    profiles: Profiles
    signs: Sequence[Observed]
    where: Bools | None = None
    """The records at which the detector has something to say, if not all of the subject's."""
    measures: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """For its sentences. A finding keeps the latest of each."""
    notes: Categorical | None = None
    domains: Categorical | None = None
    """The name that a finding is about, if that is not its destination's."""
    support: NDArray[Any] | None = None
    """How much the evidence rests on each record, if not on all alike."""
    restart: Bools | None = None
    """Where the activity is back at its usual level, so that the totals begin anew."""


class Group(NamedTuple):
    """Findings that may be one incident."""

    key: str
    admits: Callable[[Finding, Finding, Finding], bool] = lambda new, first, latest: True
    """Given the new finding, and an incident's first and latest in the group."""
    of_peers: bool = False
    of_one_device: bool = False
    """Whether a finding that joins it shows the same device at another address."""


@dataclass(frozen=True)
class Placement:
    about: str
    """What a new incident's id follows from, so that every scorer and every replay gives the same."""
    joins: Sequence[Group]
    offers: tuple[str, ...]
    """The groups in which later findings can find this one."""


TACTICS = {
    "Initial Access": "TA0001",
    "Credential Access": "TA0006",
    "Discovery": "TA0007",
    "Lateral Movement": "TA0008",
    "Command and Control": "TA0011",
    "Exfiltration": "TA0010",
    "Impact": "TA0040",
}


class Technique(NamedTuple):
    """From MITRE ATT&CK."""

    id: str
    name: str
    tactic: str


@dataclass(frozen=True, eq=False)
class Detector:
    kind: str
    source: str
    """Of evidence. Detectors of one source say much the same, and those of different ones raise each other."""
    technique: Technique | None
    subjects: tuple[Subject, ...]
    signs: tuple[Sign, ...]
    base_rate: float
    """The evidence before any sign."""
    caveat: str
    """Why that is so low: what harmless traffic looks the same."""
    observe: Callable[[Traffic], Iterable[Reading]] | None
    place: Callable[[Finding], Placement]
    message: Callable[[Story], str]
    deed: str = "contacted {whom}"
    """Its part of a case's title."""
    inbound_deed: str = ""
    """The same, where the deed of an outside address is another."""
    advice: str = "Find the program on {host} that does this."
    """What to check or block next. `{who}` did it to `{whom}`. Of those, `{host}` is at home and `{other}` is not."""
    logs: tuple[str, ...] = (CONN,)
    """Whose records it judges: connections, or tables of `Events`. It is called where a batch has any, with all."""
    may_be_scheduled: bool = False
    """Whether a daily job looks like it, as a backup does like an upload."""
    reaches_target: bool = False
    """Whether it gets a foot on its destination, so that what begins there afterwards is part of its case."""
    peers: Sign | None = None
    """What each further finding of a group `of_peers` adds, on a log scale."""
    hindsight: Callable[[Finding], tuple[Sign, float] | None] = lambda finding: None
    """A ceiling and its value, where a finding's totals show what could not be known at its peak."""
    kept_at_peak: tuple[str, ...] = ()
    """The measures that a finding keeps as they were at its peak."""
    subjects_overlap: bool = False
    """Whether one connection can be in several of its findings, so that their incident has to count it once."""
    yields: bool = True
    """Whether a stronger reading of the same connections explains it."""

    @cached_property
    def base(self) -> Sign:
        return Sign(f"{self.kind}_base_rate", self.base_rate, doubt=self.caveat)


def episode(finding: Finding, kind: str, *shared: object) -> Placement:
    """One incident for the findings that share these values, until a long pause."""
    key = "|".join(map(str, (kind, *shared)))
    return Placement(f"{key}|{finding.opened // DAY:.0f}", [Group(key, _is_same_episode)], (key,))


def home_source(finding: Finding) -> str:
    """Outside sources have none, so that the Internet's noise is one summary."""
    return finding.host if finding.from_home else ""


def _is_same_episode(new: Finding, first: Finding, latest: Finding) -> bool:
    return abs(new.opened - latest.opened) < PAUSE_SECONDS and new.opened - first.opened < LONGEST_SECONDS
