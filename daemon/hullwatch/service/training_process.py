"""The training process. It takes jobs on standard input and ends when that closes, so it dies with the daemon."""

import os
import sys
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import msgspec

from hullwatch.detect.model import Model
from hullwatch.errors import HullwatchError, explained
from hullwatch.pipeline.settings import Pipeline
from hullwatch.service.retrain import retrain
from hullwatch.service.worker import Job
from hullwatch.store.models import Version
from hullwatch.store.state import State
from hullwatch.store.training_set import TrainingSet


def listen(lines: SimpleQueue[bytes]) -> None:
    for line in os.fdopen(0, "rb"):
        lines.put(line)
    os._exit(0)


def work(folder: Path) -> None:
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    lines: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=listen, args=[lines], daemon=True).start()
    pipeline = msgspec.json.decode(lines.get(), type=Pipeline)
    with State(folder, pipeline) as state:
        training_set = TrainingSet(state.labels, pipeline)
        last: dict[float, Model] = {}
        while job := msgspec.json.decode(lines.get(), type=Job):
            result: Version | str
            try:
                with explained(folder):
                    previous = None
                    if job.parent and not job.afresh:
                        previous = last.get(job.parent.created) or state.models.load(pipeline, job.parent.number)
                    result, model = retrain(pipeline, state, training_set, job, previous)
                last = {result.created: model.with_settings(pipeline)}
            except HullwatchError as error:
                result = str(error)
            results.write(msgspec.json.encode(result) + b"\n")
            results.flush()


if __name__ == "__main__":
    work(Path(sys.argv[1]))
