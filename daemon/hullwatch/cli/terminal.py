"""What people read: logs and progress on standard error, tables on standard output."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

import msgspec

from hullwatch.text import printable

LogFormat = Literal["text", "json"]


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    """One line, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


@contextmanager
def progress(text: str, total: int | None = None, *, hidden: bool = False) -> Iterator[Callable[..., None]]:
    """A bar, where a person watches. It yields a function that takes `completed` or `description`."""
    if hidden or not sys.stderr.isatty():
        yield lambda **changes: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(text, total=total)
        yield lambda **changes: bar.update(task, **changes)


class _Formatter(logging.Formatter):
    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        if self._form == "json":
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            return json.dumps({"@timestamp": time, "log.level": level, "log.logger": record.name, "message": message})
        return f"{clock(record.created)} {'' if level == 'info' else f'{level}: '}{printable(message)}"


def start_logging(form: LogFormat, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(form))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("hullwatch").setLevel(level)
    # The client logs every retry, and some of its lines hold its configuration. Hullwatch says what matters, once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
