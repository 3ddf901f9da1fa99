"""`hullwatch classify`."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hullwatch.cli.options import Files, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.reading import Tally, read_ahead, require
from hullwatch.cli.startup import starting
from hullwatch.cli.terminal import progress, tell
from hullwatch.compiled import load_numba
from hullwatch.text import counted

Item = TypeVar("Item")
Result = TypeVar("Result")


def classify(name: PipelineName, files: Files, folder: StateFolder = None, settings: Settings = None) -> None:
    """Print a verdict for every record, as JSON Lines.

    They are in the input's order. If a row cannot be read the others still get theirs, and the exit status is 1.

    \b
    Example:
      hullwatch classify zeek conn.log | jq 'select(.event.kind == "alert") | .event.reason'
    """
    pipeline, tally, alerts = pipeline_of(name, settings), Tally(), 0
    require(files)
    with read_ahead(pipeline, files) as chunks:
        with starting():
            from hullwatch.engine import Engine
            from hullwatch.output.verdict_documents import documents
            from hullwatch.service.tuning import tune_for_scoring
            from hullwatch.store.labels.label_dismissals import current_dismissals
            from hullwatch.store.threat_list_files import ThreatListFiles
            from hullwatch.transport.file.sink import write_lines

            load_numba()

        with opened(folder, pipeline) as state:
            model, dismissals = state.models.load(pipeline), current_dismissals(state)
        engine = Engine(pipeline, model)
        engine.follow(dismissals)
        ThreatListFiles(pipeline.network).refresh(engine)
        tune_for_scoring()
        with progress("Classifying", hidden=sys.stdout.isatty()) as show:
            batches = (
                engine.observe(chunk.batch, time.time()) for _, chunk in tally.count(files, chunks) if chunk.batch
            )
            for batch, verdicts in one_ahead(model.classify, batches):
                scored = engine.process(batch, time.time(), verdicts)
                write_lines(sys.stdout.buffer, documents(pipeline, model, scored))
                alerts += int(scored.alerts.sum())
                show(description=f"Classified {tally.records:,}")
    tell(f"{tally} Raised {counted(alerts, 'alert')}.")
    raise SystemExit(int(tally.rejects > 0))


def one_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
    """Work on each item in a thread, while the one before it is used and the next is read. A bad file loses none."""
    begun: list[tuple[Item, Future[Result]]] = []
    with ThreadPoolExecutor(1) as thread:
        try:
            for item in items:
                begun.append((item, thread.submit(work, item)))
                if len(begun) > 1:
                    earlier, answer = begun.pop(0)
                    yield earlier, answer.result()
        except Exception:
            yield from ((item, answer.result()) for item, answer in begun)
            raise
        yield from ((item, answer.result()) for item, answer in begun)
