"""Read files for a command, and account for every row."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from hullwatch.allocator import keep_freed_memory
from hullwatch.cli.startup import starting
from hullwatch.cli.terminal import tell
from hullwatch.compiled import load_numba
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


def read_ahead(
    pipeline: Pipeline, files: Sequence[str], site: str = "", *, whole: bool = True
) -> AbstractContextManager[Iterator[tuple[str, "Decoded"]]]:
    """`read_files` on the other cores, while this one imports the engine and then runs it.

    Unless they are wanted `whole`, the records have only what the detectors need.
    """
    from hullwatch.cli.forked import forked

    def chunks() -> Iterator[tuple[str, "Decoded"]]:
        with starting():
            from hullwatch.formats.files.file_reader import read_files

        for name, chunk in read_files(pipeline, files, site, windows=whole, threads=(os.cpu_count() or 1) > 2):
            yield name, chunk if whole else _bare(chunk)

    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Or its idle threads spin for 0.1 s after each import.
    keep_freed_memory()
    with starting():  # What both processes need is imported once. The reader's traffic windows are compiled.
        import_module("hullwatch.formats.decoded")
        if whole and pipeline.records.format not in ("table", "bgp"):
            import_module("hullwatch.features.windows")
            load_numba()
    return forked(chunks)


def _bare(chunk: "Decoded") -> "Decoded":
    """Without the columns of text objects, which cost more to pass on than all the others."""
    from hullwatch.data.arrays import id_characters

    tables = [replace(table, link=id_characters(table.link)) for table in chunk.events.tables().values() if table]
    batch = replace(chunk.batch, ids=id_characters(chunk.batch.ids))
    return replace(chunk, batch=batch, labels=chunk.labels[:0], events=chunk.events.of(tables))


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

    def read(self, pipeline: Pipeline, files: Sequence[str]) -> Iterator[tuple[str, "Decoded"]]:
        from hullwatch.formats.files.file_reader import read_files

        return self.count(files, read_files(pipeline, files))

    def count(self, files: Sequence[str], chunks: Iterable[tuple[str, "Decoded"]]) -> Iterator[tuple[str, "Decoded"]]:
        for name, chunk in chunks:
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
