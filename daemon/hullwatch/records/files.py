"""Files in, batches out, through the same decoder as a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hullwatch.errors import HullwatchError
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.decoded import Decoded
from hullwatch.records.decoders import Decoder
from hullwatch.records.formats import format_for
from hullwatch.records.lines import chunks, name_of
from hullwatch.records.rows import Aside, Rows


def read_files(
    pipeline: Pipeline, paths: Sequence[str], site: str = "", *, raw: bool = False
) -> Iterator[tuple[str, Decoded]]:
    """Each file's name with each of its chunks. Traffic windows carry on from file to file; `raw` leaves them out."""
    decoder = Decoder(format_for(pipeline), site=site, lines=True)
    for path in map(str, paths):
        for rows, aside in rows_in(decoder, path):
            yield name_of(path), decoder.finish(rows, aside, raw=raw)


def rows_in(decoder: Decoder, path: str) -> Iterator[tuple[Rows, Aside]]:
    """A file's input fields, placed by line number. A file that starts with nothing but rejects is refused whole."""
    decoder.text.headers.forget()
    started = False
    for chunk in chunks(path):
        rows, aside = decoder.read(chunk.lines, chunk.ids())
        aside.rejects = [replace(reject, place=reject.place + chunk.first) for reject in aside.rejects]
        started = started or len(rows.places) > 0
        if aside.rejects and not started:
            raise HullwatchError(f"{name_of(path)}, line {aside.rejects[0].place}: {aside.rejects[0].detail}")
        yield Rows(rows.columns, rows.places + chunk.first), aside


def describe(pipeline: Pipeline, path: str) -> str:
    return "a table"
