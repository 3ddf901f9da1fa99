"""The learner, kept in step with a state folder. The daemon, `train` and `evaluate` all learn through it."""

import logging
from collections import Counter
from collections.abc import Callable

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.learning.jobs import Job, Outcome, run_job
from hullwatch.learning.learner import WITHDRAWN, Learner
from hullwatch.learning.ranking_change import ranking_change
from hullwatch.learning.thinning import Thinning
from hullwatch.model.model import require_device
from hullwatch.store.database import AMONG, among
from hullwatch.store.labels.label_retention import MOST_SET_ASIDE, evict
from hullwatch.store.models.model_store import NewLabels, Version
from hullwatch.store.state import State

BATCHES_NAMED = 20
SPARE_LABELS = 2
"""The log keeps this many times the labels that a model learns, so that a rollback finds those that were thinned."""

log = logging.getLogger(__name__)


class StoredLearner:
    def __init__(self, pipeline: Pipeline, state: State, now: float) -> None:
        require_device(pipeline)
        self._pipeline, self.state = pipeline, state
        self.learner = Learner(pipeline, state.sample.load(pipeline), now)
        self.damaged_models = self._stored_at_eviction = 0
        self._decided: object = None
        self._thinning = Thinning()
        self._thinned_at: object = None
        state.remember_settings(pipeline)
        self.sync(now)

    def sync(self, now: float) -> None:
        """Take in what commands and the console have changed: the current model, labels, a request to relearn."""
        self._follow_current()
        decisions = self._follow_labels(now)
        # A class that is renamed outdates the model, and changes no decision's revision.
        if (decided := (decisions, self.learner.outdated)) != self._decided:
            self._decided, examples = decided, self.state.decisions.examples()
            self.learner.ranking = fit_ranking(examples)
            self.learner.confirmed = tuple(each.snapshot for each in examples if each.is_attack)
        if self.state.sample.relearn_if_requested(self.learner.sample):
            log.info("Forgetting the baseline. The current model serves until a new one is learned.")

    def next_job(self, now: float) -> Job | None:
        return self.learner.next_job(self.state.models.next_number(), now)

    def commit(self, job: Job, outcome: Outcome, now: float) -> Version | None:
        """Record a job's result, unless the model was rolled back meanwhile."""
        state, judgement, parent = self.state, outcome.judgement, job.current.version if job.current else None
        new = self._new_labels(job)
        edits = state.labels.edits.since(state.models.version(parent).revision, parent, job.revision) if parent else []
        is_class_edit = job.ungated == WITHDRAWN and any(edit.action != "withdrawn" for edit in edits)
        version = Version(
            job.number,
            "accepted" if judgement.accepted else "refused",
            parent,
            job.revision,
            "Not judged, because a user edited the classes." if is_class_edit else judgement.reason,
            outcome.model.summary,
            created=now,
            figures=judgement.figures,
            batches=job.batches[:BATCHES_NAMED],
            examples=tuple(judgement.examples),
            new_classes=dict(sum((Counter(each.classes) for each in new), Counter[str]())),
            new_labels=tuple(new[:BATCHES_NAMED]),
            edits=tuple(edits[-BATCHES_NAMED:]),
            ranking=ranking_change(job),
        )
        if judgement.accepted:
            state.models.write(outcome.model)
        with state.db.transaction():
            if state.models.current_number() != parent:
                return None
            state.models.record(version)
            if self.learner.finish(job, outcome, now):
                state.labels.refuse(job.labels, f"model {job.number} was refused", judgement.opposed)
            elif judgement.accepted:
                state.labels.accept(job.labels, job.number)
            if job.periods:
                self.save()
        self.sync(now)
        state.models.prune(now)
        self._bound_labels(now)
        return version

    def run(self, job: Job, now: float, progress: Callable[[str], None] = lambda stage: None) -> Version | None:
        """Carry out a job in this process."""
        return self.commit(job, run_job(job, progress), now)

    def save(self) -> None:
        self.state.sample.save(self.learner.sample)

    def _new_labels(self, job: Job) -> list[NewLabels]:
        """The largest batch first."""
        query = f"SELECT batch, source, class, count(*) FROM labels WHERE seq {AMONG} GROUP BY 1, 2, 3"
        found: dict[tuple[str, str], NewLabels] = {}
        for batch, source, class_, count in self.state.db.execute(query, (among(job.labels),)).fetchall():
            made = self.state.decisions.get(batch)
            new = NewLabels(batch, (made and made.author) or source, made.summary if made else "", {})
            found.setdefault((batch, source), new).classes[class_] = count
        return sorted(found.values(), key=lambda each: -sum(each.classes.values()))

    def _follow_labels(self, now: float) -> object:
        """Returns the revision of the decisions."""
        labels, since, before = self.state.labels, self.learner.revision, self._thinning
        if (decisions := self.state.decisions.revision()) != self._thinned_at:
            self._thinned_at, self._thinning = decisions, Thinning.of(self.state.decisions.sizes())
        if (rethinned := self._thinning.changed_from(before)) or labels.revision() != since:
            changes = labels.changes(self._pipeline, since, thinning=self._thinning, rethinned=rethinned)
            self.learner.update(changes, now)
        return decisions

    def _follow_current(self) -> None:
        models, learner = self.state.models, self.learner
        while (number := models.current_number()) and number != (learner.model and learner.model.version):
            try:
                learner.serve(models.load(self._pipeline, number), models.version(number).revision)
            except HullwatchError as error:
                log.error("%s Going back to the model before it; no label is lost.", error)
                self.damaged_models += 1
                with self.state.db.transaction():
                    models.withdraw_after(number - 1, "damaged")
                    self.state.labels.unlearn_after(models.current_number() or 0)
        if not number:
            learner.serve(None, 0)

    def _bound_labels(self, now: float) -> None:
        labels, limit = self.state.labels, SPARE_LABELS * self._pipeline.store.labels
        if labels.ever_stored() - self._stored_at_eviction > min(limit // 10, MOST_SET_ASIDE):
            self._stored_at_eviction = labels.ever_stored()
            if max(self.state.db.value(f"SELECT count(*) FROM {table}") for table in ("labels", "records")) > limit:
                evict(labels, limit, thinning=self._thinning)
                self.sync(now)
