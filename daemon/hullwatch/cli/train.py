"""`hullwatch train`."""

import time
from pathlib import Path
from typing import Annotated

from hullwatch.cli.options import PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.parsing import Argument
from hullwatch.cli.reading import Tally, require
from hullwatch.cli.terminal import progress, tell
from hullwatch.errors import HullwatchError
from hullwatch.text import counted, printable


def train(
    name: PipelineName,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Plain or gzipped; - is standard input.")
    ] = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Store the files' records, and train the current model.

    Records without labels teach what normal traffic is like. With no files, it trains on what is stored.

    \b
    Examples:
      hullwatch train nsl-kdd KDDTrain+.txt.gz
      hullwatch train zeek conn.*.log.gz
    """
    pipeline, files, tally, began = pipeline_of(name, settings), files or [], Tally(), time.monotonic()
    require(files)
    from hullwatch.formats.files.file_reader import read_files
    from hullwatch.learning.jobs import run_job
    from hullwatch.model.model import require_device
    from hullwatch.offline.training_files import remember_files, store_files
    from hullwatch.store.models.stored_learner import StoredLearner

    require_device(pipeline)
    with opened(folder, pipeline, create=bool(files)) as state, progress("Reading") as show:
        state.lock()
        labelled, unlabelled = store_files(pipeline, state, tally.read_to_learn(pipeline, files))
        if files:
            tell(f"{tally} {labelled:,} had a label.")
        stored = StoredLearner(pipeline, state, time.time())
        job = stored.learner.requested_job(state.models.next_number())
        outcome = run_job(job, lambda stage: show(description=f"Training: {stage}"))
        if not stored.commit(job, outcome, time.time()):
            raise HullwatchError(f"{state.path}: the model was rolled back during training. Train again.")
        model = outcome.model
        if unlabelled:
            show(description="Keeping the connections, for labels to find")
            again = read_files(pipeline, [file for file in files if Path(file).is_file()])
            remember_files(pipeline, state, model, again)

    if max(labelled, sum(map(len, job.parts))) > pipeline.store.labels:
        tell(
            f"Kept {pipeline.store.labels:,} labelled records at most, by thinning the commonest labels (store.labels)."
        )
    if not model.summary["certified"]:
        tell("Some SVMs hold no KKT certificate: a solve hit its bound, or this trainer gives none.")
    learned = f"{counted(model.summary['rows'], 'record')} in {time.monotonic() - began:.0f} s"
    print(printable(f"Model {model.version} learned {', '.join(model.classes)} from {learned}. It is in {state.path}."))
