"""Read files for a command, and account for every row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hullwatch.cli.terminal import tell
from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.formats.decoded import Decoded
    from hullwatch.formats.files.messages import Messages

MOST_SHOWN = 20


def require(files: Sequence[str]) -> None:
    """Fail before any work is done."""
    for file in files:
        if file != "-" and not Path(file).exists():
            raise HullwatchError(f"{file}: no such file.")


@dataclass
class Tally:
    needs_connections: bool = True
    """Whether files that hold only other logs are an error."""
    records: int = 0
    rejects: int = 0
    passed_over: int = 0
    event_records: int = 0
    events: Counter[str] = field(default_factory=Counter)
    """The rows of each table of `Events`."""
    others: Counter[str] = field(default_factory=Counter)
    rejected_labels: dict[str, str] = field(default_factory=dict)
    """Each label of a rejected row, and the place of the first."""
    labels: set[str] = field(default_factory=set)

    def read(
        self, pipeline: Pipeline, files: Sequence[str], *, site: str = "", windows: bool = True
    ) -> Iterator[tuple[str, "Decoded"]]:
        from hullwatch.formats.files.file_reader import read_files

        for name, chunk in read_files(pipeline, files, site, windows=windows):
            self.add(name, len(chunk.batch), chunk)
            self.events += chunk.events.counts()
            yield name, chunk
        self.require_records(files)

    def read_to_learn(self, pipeline: Pipeline, files: Sequence[str]) -> Iterator[tuple[str, "Decoded"]]:
        """Fails after the last record if a whole class was rejected, so that a model is not trained without it."""
        yield from self.read(pipeline, files)
        classes = set(map(pipeline.class_of, self.labels))
        for label, place in self.rejected_labels.items():
            if (name := pipeline.class_of(label)) and name not in classes:
                raise HullwatchError(f"{place}: every row of the class {name} was rejected. Mend or remove those rows.")

    def add(self, file: str, records: int, chunk: "Decoded | Messages") -> None:
        for note in chunk.notes:
            tell(note)
        for reject in chunk.rejects[: max(MOST_SHOWN - self.rejects, 0)]:
            tell(f"{file}, line {reject.place}: {reject.detail}")
        for reject in (each for each in chunk.rejects if each.label and len(self.rejected_labels) < 1000):
            self.rejected_labels.setdefault(reject.label, f"{file}, line {reject.place}")
        if len(self.labels) < 1000:
            self.labels.update(chunk.labels.tolist())
        self.records += records
        self.rejects += len(chunk.rejects)
        self.passed_over += chunk.passed_over
        self.event_records += chunk.event_records
        self.others = Counter(dict((self.others + chunk.others).most_common(100)))

    def require_records(self, files: Sequence[str]) -> None:
        if files and not self.records and (self.needs_connections or not self.events):
            seen = ", ".join(f"{count:,} {kind}" for kind, count in self.others.most_common(5))
            place = ", ".join(files[:2]) + f" and {len(files) - 2} more" * (len(files) > 2)
            raise HullwatchError(f"{place}: no connection records.{f' Passed over {seen}.' * bool(seen)}")

    def __str__(self) -> str:
        parts = [f"Read {counted(self.records, 'record')}"]
        if self.event_records:
            parts[0] += f" of connections and {self.event_records:,} of other logs"
        if self.rejects:
            parts.append(
                f"rejected {self.rejects:,}{f' (the first {MOST_SHOWN} are above)' * (self.rejects > MOST_SHOWN)}"
            )
        if self.passed_over:
            parts.append(f"passed over {self.passed_over:,} of other kinds")
        return ", ".join(parts) + "."
