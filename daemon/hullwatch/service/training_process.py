"""The training process. It takes jobs from the daemon, and dies with it."""

import os
from queue import SimpleQueue
from threading import Thread

import numpy as np

from hullwatch.errors import HullwatchError, explained
from hullwatch.model.model import Model
from hullwatch.service.child import parent
from hullwatch.service.retrain import retrain
from hullwatch.service.training_worker import Job
from hullwatch.store.state import State
from hullwatch.store.training_set import TrainingSet
from hullwatch.svm.ellipsoid.ellipsoid_svc import EllipsoidSVC


def warm_up() -> None:
    """Load the solver's compiled code while the first labels still wait for their retrain."""
    X = np.random.default_rng(0).random((600, 3))
    EllipsoidSVC(random_state=0).fit(X, X[:, 0] > 0.5)


def work() -> None:
    daemon, jobs = parent(), SimpleQueue[Job]()
    pipeline, folder = daemon.recv()

    def listen() -> None:
        try:
            while True:
                jobs.put(daemon.recv())
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    with State(folder, pipeline) as state:
        training_set = TrainingSet(state.labels, pipeline)
        last: dict[int, Model] = {}
        if jobs.empty():
            warm_up()
        while job := jobs.get():
            try:
                with explained(folder):
                    previous = None
                    if job.parent and not job.afresh:
                        previous = last.get(job.parent.number) or state.models.load(pipeline, job.parent.number)
                    version, model = retrain(pipeline, state, training_set, job, previous)
            except HullwatchError as error:
                daemon.send(str(error))
            else:
                daemon.send(version)
                last = {version.number: model.with_settings(pipeline)}


if __name__ == "__main__":
    work()
