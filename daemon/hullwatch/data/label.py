"""One label, as its message spells it."""

from codecs import BOM_UTF8
from datetime import UTC, datetime
from secrets import token_hex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from hullwatch.config.pipeline import UNKNOWN, normalize_label
from hullwatch.errors import HullwatchError

SIGNATURE = "signature"
"""The source that every other source outranks."""
SEVERAL = 3
"""Fewer labels or verdicts than this may be mistakes, so nothing is generalised from them."""

Name = Annotated[str, Meta(max_length=100)]


class Label(Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, Meta(min_length=1, max_length=256)] | int
    label: Name | None
    """None retracts: the label from `batch` if that is given, and else any."""
    class_: Name | None = field(default=None, name="class")
    source: Name | None = None
    batch: Name | None = None
    record: dict[str, Any] | None = None
    change: Name | None = None
    """Names the change that a command or the console has made in the trainer's state folder already."""
    decision: dict[str, Any] | None = None
    """The decision that gave `batch`, after its labels. It rides on a retraction of no connection."""
    rule: dict[str, Any] | None = None
    """A rule that an analyst wrote, which rides in the same way. One with no patterns was removed."""

    def __post_init__(self) -> None:
        if self.label is not None and not normalize_label(self.label):
            raise ValueError("The label has no letter or digit. To retract, send null")
        if self.label is not None and (normalize_label(self.class_ or "") or normalize_label(self.label)) == UNKNOWN:
            raise ValueError(f"{UNKNOWN!r} is what Hullwatch calls an attack that has no name yet. Give it one")


UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_DECODER = msgspec.json.Decoder(Label)


def checked(fields: dict[str, Any]) -> Label:
    try:
        return _DECODER.decode(msgspec.json.encode(fields))
    except (*UNREADABLE, UnicodeEncodeError) as error:
        raise HullwatchError(f"Not a label: {error}.") from None


def labels_in(message: bytes) -> list[Label | str]:
    """The label in a message, or the many of JSON Lines. In place of each that is bad stands the reason."""
    message = message.removeprefix(BOM_UTF8)
    try:
        return [_DECODER.decode(message)]
    except UNREADABLE as error:
        lines = [line for line in message.splitlines() if line.strip()]
        if len(lines) > 1 and any(line.startswith(b"{") and line.rstrip().endswith(b"}") for line in lines):
            return [label for line in lines for label in labels_in(line)]
        return [f"Not a label: {error}."]


def new_batch() -> str:
    """A name for labels that are sent together."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(2)}"
