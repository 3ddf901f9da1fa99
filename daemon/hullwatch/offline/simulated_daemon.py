"""The daemon's engine and learner in one thread, on a simulated clock, so that a week can run in seconds."""

from collections.abc import Sequence

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.engine import Engine
from hullwatch.store.labels.label_dismissals import current_dismissals
from hullwatch.store.models.model_store import Version
from hullwatch.store.models.stored_learner import StoredLearner
from hullwatch.store.state import State


class SimulatedDaemon:
    def __init__(self, pipeline: Pipeline, state: State, now: float = 0.0) -> None:
        self.pipeline, self.state, self.now = pipeline, state, now
        self.stored, self.engine = StoredLearner(pipeline, state, now), Engine(pipeline)
        self.learner = self.stored.learner
        self._serve()

    def score(self, batch: Batch) -> ScoredBatch:
        """As the daemon scores a backlog: it waits for the first model, and where a refreshed baseline is due."""
        parts: list[ScoredBatch] = []
        batch = self.engine.observe(batch, self.now)
        while not parts or len(batch):
            count = self.learner.observe(batch, self.now)
            if self.engine.model is None:
                self._refresh()
            parts.append(self.engine.process(batch.take(slice(count)), self.now))
            self._refresh()
            batch = batch.take(slice(count, None))
        return ScoredBatch.concatenate(parts)

    def label(self, labels: Sequence[Label], connections: Batch | None = None) -> None:
        """Store labels, with the connections that they name. Their overrides apply at once."""
        self.state.labels.add(self.pipeline, labels)
        if connections is not None:
            self.state.labels.attach(self.pipeline, connections)
        self._serve()

    def settle(self) -> list[Version]:
        """Let time pass until no retrain is due. Returns the versions that came of it."""
        versions = []
        self.stored.sync(self.now)
        while not self.learner.is_early(later := self.now + 2 * self.pipeline.retrain.every) and (
            job := self.stored.next_job(later)
        ):
            self.now = later
            versions.append(self.stored.run(job, later))
        self._serve()
        return [version for version in versions if version]

    def _refresh(self) -> None:
        while self.learner.refreshing and (job := self.stored.next_job(self.now)):
            self.stored.run(job, self.now)
            self._serve()

    def _serve(self) -> None:
        self.stored.sync(self.now)
        self.engine.follow(current_dismissals(self.state, lambda ids: filter(None, map(self.engine.finding, ids))))
        if self.learner.model:
            self.engine.swap(self.learner.model)
            self.engine.overrides = self.learner.overrides()
