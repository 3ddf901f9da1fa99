"""What a decoder makes of its input. Every line ends up as a row, a reject, or one that was passed over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from hullwatch.data.arrays import Ints, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events

Reason = Literal["malformed", "no_id", "wrong_type", "missing_features", "too_large"]
REASONS: tuple[Reason, ...] = get_args(Reason)


@dataclass(frozen=True)
class Reject:
    place: int
    """The index of the message among those decoded together, or the line number in a file."""
    reason: Reason
    detail: str
    """The cause and the cure, without the place."""
    text: str
    """The record's start, for the rejects topic."""
    label: str = ""
    """The record's label, if that much could be read."""


@dataclass(frozen=True)
class Decoded:
    batch: Batch
    places: Ints
    """Where each row came from, as in `Reject.place`. Never decreasing."""
    labels: Strings
    """Each row's label as its file spells it, or the empty string."""
    rejects: tuple[Reject, ...] = ()
    passed_over: int = 0
    """Titles, comments, and records of kinds that are not read."""
    signatures: tuple[tuple[str, str], ...] = ()
    """A connection's id and a class, for each alert that `records.signatures` maps."""
    headers: str = ""
    """A message that would tell a new decoder how the stream's next lines are laid out."""
    others: Counter[str] = field(default_factory=Counter)
    """The records that are no connections, by kind, such as "dns records". Some of them are events."""
    event_records: int = 0
    """How many of the others were read as events, and so were not passed over."""
    notes: tuple[str, ...] = ()
    """What the user should know about the input, such as its absent columns. A decoder gives each once."""
    events: Events = field(default_factory=Events)
    """What the other logs said."""
    lines_to_keep: Sequence[bytes] | None = None
    """For a followed sensor's log: lines that bring a new decoder to the same state, with no secrets in them."""
