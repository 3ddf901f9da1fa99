"""`hullwatch classify`."""

import sys

import typer

from hullwatch.cli.options import Files, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.reading import Tally, require
from hullwatch.cli.terminal import counted, progress, tell


def classify(name: PipelineName, files: Files, folder: StateFolder = None, settings: Settings = None) -> None:
    """Print a verdict for every record, as JSON Lines.

    They are in the input's order. If a row cannot be read the others still get theirs, and the exit status is 1.

    \b
    Example:
      hullwatch classify zeek conn.log | jq 'select(.event.kind == "alert") | .event.reason'
    """
    pipeline, tally, alerts = pipeline_of(name, settings), Tally(), 0
    require(files)
    from hullwatch.detect.decided import Decided
    from hullwatch.detect.documents import documents
    from hullwatch.service.tuning import tune_for_scoring
    from hullwatch.stream.files import FileSink

    with opened(folder, pipeline) as state:
        model = state.models.load(pipeline)
    tune_for_scoring()
    with progress("Classifying", hidden=sys.stdout.isatty()) as show:
        for _, chunk in tally.read(pipeline, files):
            if chunk.batch:
                decided = Decided.of(pipeline, chunk.batch, model.classify(chunk.batch))
                FileSink(sys.stdout.buffer).publish((), documents(pipeline, model, decided))
                alerts += int(decided.alerts.sum())
                show(description=f"Classified {tally.records:,}")
    tell(f"{tally} Raised {counted(alerts, 'alert')}.")
    raise typer.Exit(int(tally.rejects > 0))
