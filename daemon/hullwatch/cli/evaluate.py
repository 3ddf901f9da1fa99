"""`hullwatch evaluate`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from hullwatch.cli.options import Files, Json, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.parsing import Option
from hullwatch.cli.reading import Tally, require
from hullwatch.cli.terminal import progress, tell
from hullwatch.errors import HullwatchError


def evaluate(
    name: PipelineName,
    files: Files,
    folder: StateFolder = None,
    settings: Settings = None,
    as_json: Json = False,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a report.")] = None,
    labels: Annotated[
        float | None,
        Option(metavar="FRACTION", min=0, max=1, help="Replay as a stream, and learn this share of the labels."),
    ] = None,
    every: Annotated[
        int | None, Option(metavar="N", min=1, help="Retrain after so many records. [default: 2000]")
    ] = None,
    choose: Annotated[Literal["random", "asked"], Option(help="Which labels to learn.")] = "random",
) -> None:
    """Score the model on labelled files. The state does not change.

    \b
    Examples:
      hullwatch evaluate nsl-kdd KDDTest+.txt.gz --report report.html
      hullwatch evaluate nsl-kdd KDDTest+.txt.gz --labels 0.01 --every 2000 --choose asked
    """
    pipeline, tally = pipeline_of(name, settings), Tally()
    if labels is None and (every or choose != "random"):
        raise HullwatchError("--every and --choose belong to the stream mode. Add --labels FRACTION.")
    require(files)
    import numpy as np

    from hullwatch.data.batch import Batch
    from hullwatch.offline import evaluation as runs
    from hullwatch.offline.report import report as page
    from hullwatch.offline.training_files import check_names
    from hullwatch.store.state import default_home

    nothing, stored = Batch.unset(pipeline), ExitStack()
    # A stream may start from an empty state.
    has_state = labels is None or ((folder or default_home() / pipeline.name) / "format").exists()
    state = stored.enter_context(opened(folder, pipeline)) if has_state else None
    seen = {label.label for label in state.labels.rows() if label.matched} if state else set()
    model = state.models.load(pipeline) if state and labels is None else None
    chunks = []
    for file, chunk in tally.read(pipeline, files):
        check_names(file, chunk)
        chunks.append(chunk)
    truth = np.concatenate([np.zeros(0, object), *(chunk.labels for chunk in chunks)])
    batch = Batch.concatenate([nothing, *(chunk.batch for chunk in chunks)])
    signed = {id_: class_ for chunk in chunks for id_, class_ in chunk.signatures}
    truth[truth == ""] = [signed.get(id_, "") for id_ in batch.ids[truth == ""]]
    batch = batch.take(known := np.array([pipeline.is_label(label) for label in truth.tolist()], bool))
    tell(f"{tally} {len(batch):,} had a label.")

    with stored, progress("Evaluating", len(batch)) as show:
        if model:
            result = runs.evaluate(pipeline, model, batch, truth[known], seen)
        else:
            result = runs.evaluate_stream(
                pipeline,
                state,
                batch,
                truth[known],
                seen,
                fraction=labels or 0,
                every=every or 2000,
                choose=choose,
                progress=lambda scored: show(completed=scored),
            )
    print(json.dumps(result.figures(), indent=2) if as_json else result.text())
    if report:
        report.write_text(page(result), encoding="utf-8")
