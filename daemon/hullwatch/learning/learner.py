"""The learner: traffic and labels in; training jobs, models and overrides out. It does no I/O and reads no clock.

A model follows from the labels that stand and from the traffic sample, so the learner keeps no other history.
"""

from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Ids
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.snapshot import Snapshot
from hullwatch.learning.baseline import SIZE, SMALLEST_BASELINE
from hullwatch.learning.drift import Drift
from hullwatch.learning.fit_overrides import fit_overrides
from hullwatch.learning.gate_checks import ORDINARY
from hullwatch.learning.jobs import Job, Outcome
from hullwatch.learning.sampling import among, id_hashes
from hullwatch.learning.schedule import Schedule
from hullwatch.learning.standing_labels import LabelChanges, PackedLabels, StandingLabels
from hullwatch.learning.traffic_sample import TrafficSample
from hullwatch.model.geometry import evenly
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides
from hullwatch.model.ranking import Ranking

MOST_SPLITS = 32
"""How often batches that were refused together are halved, to find the honest ones among them."""
DECIDED = "The ranking followed the decisions on incidents."
WITHDRAWN = "Not judged, because labels were only withdrawn."


class Learner:
    def __init__(self, pipeline: Pipeline, sample: TrafficSample, now: float) -> None:
        self.pipeline, self.sample = pipeline, sample
        self.schedule, self.drift = Schedule(pipeline.retrain.every, now), Drift()
        self.model: Model | None = None
        self.ranking = Ranking()
        """As it follows from the decisions that stand."""
        self.confirmed: tuple[Snapshot, ...] = ()
        self.revision = 0
        """Of the label log, as far as it has been read."""
        self.waiting = self._live = StandingLabels.none(pipeline)
        self._files = PackedLabels(self._live)
        self._file_hashes = np.zeros(0)
        """Of the ids of the rows from files, sorted."""
        self._file_normal = Batch.unset(pipeline)
        self._trained_at = self._outdated_at = 0
        self._previewed = len(sample.baseline.anchor) if sample.first else 0
        self._retrials: list[list[str]] = []
        self._splits = 0

    def serve(self, model: Model | None, revision: int) -> None:
        """Take a model that was trained at this revision of the labels as the current one."""
        self.model, self._trained_at = model, revision

    def observe(self, batch: Batch, now: float) -> int:
        """Take connections up to the next refresh of the baseline, and return their number."""
        taken = self.sample.observe(self.pipeline, batch, now)
        if not self.keeps_baseline:
            self.sample.closed = []
        return taken

    def update(self, changes: LabelChanges, now: float) -> None:
        learned, judged = changes.learned, (changes.verdicts != "") & (self.revision > 0)
        judged &= ~np.isin(changes.waiting.sequence, self.waiting.sequence)
        self.drift.observe_labels(changes.verdicts[judged], changes.waiting.examples.classes[judged])
        self.waiting = self.waiting.updated(changes.ids, changes.waiting)
        self._live = self._live.updated(changes.ids, learned.take(learned.examples.live))
        if self._changes_files(learned, changes.ids):
            files = self._files.unpacked().updated(changes.ids, learned.take(~learned.examples.live))
            self._files, self._file_hashes = PackedLabels(files), np.sort(id_hashes(files.ids))
            normal = np.flatnonzero(~files.examples.is_attack)
            self._file_normal = files.examples.batch.take(normal[evenly(len(normal), SIZE)])
        if changes.outdated > self._outdated_at and self.schedule.failures:
            self.schedule.finished(now, on_labels=True)  # What made training fail may be gone.
        self.revision, self._outdated_at = changes.revision, changes.outdated
        if len(changes.waiting):
            self.schedule.labels_arrived(now)

    @property
    def keeps_baseline(self) -> bool:
        """Normal rows from a file take the baseline's place."""
        return bool(self.pipeline.train.presume_normal or not len(self._file_normal))

    @property
    def refreshing(self) -> bool:
        """Whether the next connections are due to be scored with a baseline that is not trained yet."""
        return bool(self.sample.due) and not self.schedule.failures

    def is_early(self, now: float) -> bool:
        """Whether a refresh of the baseline may train, but not serve yet. Labels and decisions do not wait for it."""
        if self.model is None or not self.sample.closed or self.sample.due or self._ranking_has_changed():
            return False
        has_labels = len(self.waiting) >= self.pipeline.retrain.min_labels or self.waiting.released.any()
        return not (self._retrials or (self.schedule.due(now) and (has_labels or self.outdated)))

    @property
    def outdated(self) -> bool:
        """Whether the model may have learned a label that has been withdrawn."""
        return self._outdated_at > self._trained_at

    def overrides(self) -> Overrides | None:
        if self.model is None or not self.pipeline.retrain.corrections:
            return None
        labels = self._live.updated(self.waiting.ids, self.waiting).examples
        baseline, ordinary = self.sample.baseline, self._file_normal
        if len(baseline.anchor) and labels.is_attack.any():
            recent = self.sample.recent().take(slice(SIZE // 2))
            named = among(recent.ids, labels.batch.ids[labels.is_attack])
            # A few labelled connections must not bound their own overrides. Many may be the site's ordinary traffic.
            recent = recent.take(
                ~self.model.classify(recent).alerts & ~(named & (named.sum() <= ORDINARY * len(recent)))
            )
            ordinary = Batch.concatenate(
                [ordinary, baseline.anchor.take(slice(SIZE)), baseline.late, baseline.rolling, recent]
            )
        return fit_overrides(self.model, labels.take(labels.live), ordinary, self.revision)

    def next_job(self, number: int, now: float) -> Job | None:
        """The retrain that is due. What needs no gate goes first, so that the gate judges the new labels alone."""
        due, nothing = self.schedule.due(now), self.waiting.take(np.zeros(0, int))
        if self._ranking_is_due():
            job = replace(self._job(number, nothing, DECIDED), parts=(), periods=())
            return replace(job, revision=self._trained_at, ranks_only=True, confirmed=self.confirmed)
        if self.schedule.failures and not due:
            return None
        if due and self.sample.first and (self.model is None or self._previewed):
            self._preview(now)
        waiting = self.waiting
        if self.sample.closed:
            return self._job(number, nothing, "The baseline was refreshed." if self.model else "The first model.")
        if self.model is None:
            has_normal = self._file_normal or not all(each.examples.is_attack.all() for each in (waiting, self._live))
            ready = due and (has_normal or len(self.sample.baseline.anchor))
            return self._job(number, waiting if has_normal else nothing, "The first model.") if ready else None
        if not (due or self._retrials):
            return None
        if waiting.released.any():
            return self._job(number, waiting.take(waiting.released), "Not judged, because a user released its labels.")
        if self.outdated:
            return self._job(number, nothing, WITHDRAWN)
        while self._retrials:
            if group := waiting.take(np.isin(waiting.batches, self._retrials.pop())):
                return self._job(number, group)
        self._splits = 0
        return self._job(number, waiting) if len(waiting) >= self.pipeline.retrain.min_labels else None

    def requested_job(self, number: int) -> Job:
        """A retrain on every label, without the gate."""
        reason = "Not judged, because a user asked for it." if self.model else "The first model."
        return self._job(number, self.waiting, reason)

    def finish(self, job: Job, outcome: Outcome, now: float) -> bool:
        """Take a job's result. Returns whether its labels belong in quarantine."""
        if not job.ranks_only:
            self.schedule.finished(now, on_labels=not job.periods)
        if outcome.judgement.accepted:
            self.sample.baseline = replace(outcome.baseline, anchor=outcome.baseline.anchor or job.baseline.anchor)
            self.sample.closed = [each for each in self.sample.closed if all(each is not done for done in job.periods)]
            self.serve(outcome.model, job.revision)
            return False
        if job.ranks_only:
            if job.current and self.ranking == job.ranking:
                self.ranking = job.current.ranking  # Until the decisions change.
            return False
        if len(job.batches) == 1 or self._splits == MOST_SPLITS:
            return True
        self._splits, half = self._splits + 1, len(job.batches) // 2
        self._retrials += [list(job.batches[half:]), list(job.batches[:half])]
        return False

    def _ranking_has_changed(self) -> bool:
        if self.model and self.ranking == self.model.ranking:
            self.ranking = self.model.ranking  # The same object compares at once.
        return self.model is not None and self.ranking is not self.model.ranking

    def _ranking_is_due(self) -> bool:
        """It goes with a retrain that is about to come, unless that would leave something lowered for the time."""
        if self.model is None or not self._ranking_has_changed():
            return False
        has_labels = len(self.waiting) >= self.pipeline.retrain.min_labels
        retrains = has_labels or self.outdated or self.sample.closed
        return not retrains or self.ranking.can_lower or self.model.ranking.can_lower

    def _changes_files(self, labels: StandingLabels, ids: Ids) -> bool:
        """Rows from files are many and rarely change, so they are held apart and copied only then."""
        first, after = (self._file_hashes.searchsorted(id_hashes(ids), side) for side in ("left", "right"))
        return not labels.examples.live.all() or bool((first < after).any())

    def _preview(self, now: float) -> None:
        """A quiet site gets a first model early, and a new one each time that its connections double."""
        count = self.sample.count
        if count >= max(2 * self._previewed, min(SMALLEST_BASELINE, self.pipeline.baseline.connections)):
            self._previewed = count
            self.sample.preview(now)

    def _job(self, number: int, new: StandingLabels, ungated: str = "") -> Job:
        def marked(labels: StandingLabels) -> Examples:
            return replace(labels.examples, new=np.isin(labels.sequence, new.sequence))

        files: Examples | PackedLabels = self._files
        if self._changes_files(new, new.ids):
            files = marked(self._files.unpacked().updated(new.ids, new.take(~new.examples.live)))
        return Job(
            self.pipeline,
            number,
            self.model,
            (files, marked(self._live.updated(new.ids, new.take(new.examples.live)))),
            self.sample.baseline,
            tuple(self.sample.due or self.sample.closed),
            self.sample.recent(),
            ungated,
            self.revision,
            tuple(new.sequence.tolist()),
            new.ids,
            new.batches,
            self.ranking,
        )
