"""A consumer group's commits, and how they rank against the checkpoint in the state folder."""

import re
from dataclasses import dataclass
from typing import Self

from kafka import OffsetAndMetadata

from hullwatch.store.positions import Offsets

METADATA = re.compile(r"(\d+)-(\d+)(?:@(\w+)/(\S*))? (.*)", re.DOTALL)


@dataclass(frozen=True)
class Commit:
    offsets: Offsets
    owner: str | None
    """The state folder whose daemon committed it. None if another tool did."""
    topic_id: str | None = None

    def encode(self) -> OffsetAndMetadata:
        rewind, resume, seen, headers = self.offsets
        return OffsetAndMetadata(resume, f"{rewind}-{seen}@{self.owner}/{self.topic_id} {headers}")

    @classmethod
    def decode(cls, committed: OffsetAndMetadata) -> Self:
        if not (ours := METADATA.fullmatch(committed.metadata or "")):
            return cls(Offsets.at(committed.offset), None)
        rewind, seen, owner, topic_id, headers = ours.groups()
        return cls(Offsets(int(rewind), committed.offset, int(seen), headers), owner or "", topic_id)


def resume_from(
    checkpoint: Offsets | None, commit: Commit | None, owner: str, topic_id: str, *, has_moved: bool = False
) -> Offsets | None:
    """The checkpoint is exact, since it was stored with all that its records changed.

    The group's commit wins where an operator has set it, or another scorer has read further. It may also be ahead of
    our own checkpoint after a restore or a power cut, and then the records between the two must be read again.
    So it is when the site `has_moved` here with its memory, which may be a little older than the last commit.

    >>> resume_from(Offsets.at(5), Commit(Offsets.at(9), "us"), "us", "id").resume
    5
    >>> resume_from(Offsets.at(5), Commit(Offsets.at(9), "them"), "us", "id").resume
    9
    """
    if commit is None or commit.topic_id not in (None, topic_id):
        return checkpoint
    if checkpoint is None or commit.owner is None:
        return commit.offsets
    is_ahead = commit.owner != owner and commit.offsets.seen > checkpoint.seen
    return commit.offsets if is_ahead and not has_moved else checkpoint
