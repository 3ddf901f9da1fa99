"""Read files for a command, and account for every row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hullwatch.cli.terminal import counted, tell
from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError

if TYPE_CHECKING:
    from hullwatch.formats.decoded import Decoded, Reject

MOST_SHOWN = 20


def require(files: Sequence[str]) -> None:
    """Fail before any work is done."""
    for file in files:
        if file != "-" and not Path(file).exists():
            raise HullwatchError(f"{file}: no such file.")


@dataclass
class Tally:
    records: int = 0
    rejects: int = 0
    passed_over: int = 0

    def read(self, pipeline: Pipeline, files: Sequence[str]) -> Iterator[tuple[str, "Decoded"]]:
        from hullwatch.formats.file_reader import read_files

        for name, chunk in read_files(pipeline, files):
            self.add(name, len(chunk.batch), chunk.rejects, chunk.passed_over)
            yield name, chunk

    def add(self, file: str, records: int, rejects: Sequence["Reject"], passed_over: int) -> None:
        for reject in rejects[: max(MOST_SHOWN - self.rejects, 0)]:
            tell(f"{file}, line {reject.place}: {reject.detail}")
        self.records += records
        self.rejects += len(rejects)
        self.passed_over += passed_over

    def __str__(self) -> str:
        parts = [f"Read {counted(self.records, 'record')}"]
        if self.rejects:
            parts.append(
                f"rejected {self.rejects:,}{f' (the first {MOST_SHOWN} are above)' * (self.rejects > MOST_SHOWN)}"
            )
        if self.passed_over:
            parts.append(f"passed over {self.passed_over:,} of other kinds")
        return ", ".join(parts) + "."
