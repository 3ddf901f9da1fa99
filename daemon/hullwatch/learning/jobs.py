"""One retrain as a value, and the function that carries it out. It may run in another process."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Ids, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.data.snapshot import Snapshot
from hullwatch.learning.baseline import BaselineSample, Period
from hullwatch.learning.fitting.dataset import canonical, from_files
from hullwatch.learning.gate import Judgement, judge, judge_results
from hullwatch.learning.gate_checks import SAMPLE, Trial, lowered_confirmations
from hullwatch.learning.standing_labels import PackedLabels
from hullwatch.model.model import Model
from hullwatch.model.ranking import Ranking


@dataclass(frozen=True)
class Job:
    pipeline: Pipeline
    number: int
    current: Model | None
    parts: tuple[Examples | PackedLabels, ...]
    """The examples. They are joined only where the job runs, since copying them would hold up scoring."""
    baseline: BaselineSample
    periods: tuple[Period, ...]
    """Traffic for the baseline to take in first."""
    recent: Batch
    """Traffic as it came, to try the candidate on."""
    ungated: str
    """Why the gate is not asked, or the empty string."""
    revision: int
    """The revision of the label log that the examples reflect."""
    labels: tuple[int, ...]
    """The sequence numbers of the labels that no model has learned yet."""
    label_ids: Ids
    label_batches: Strings
    """The connection and the batch of each of those."""
    ranking: Ranking = field(default_factory=Ranking)
    ranks_only: bool = False
    """Whether the current model gets that ranking and is otherwise kept, which takes no time."""
    confirmed: tuple[Snapshot, ...] = ()
    """The incidents that such a ranking must not lower."""

    @property
    def batches(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.label_batches.tolist()))

    def examples(self) -> Examples:
        """A new copy at each call, so that none is held while the SVMs need the memory."""
        return Examples.concatenate(
            [part.unpacked().examples if isinstance(part, PackedLabels) else part for part in self.parts]
        )


@dataclass(frozen=True)
class Outcome:
    model: Model
    baseline: BaselineSample
    """Its anchor is empty where it is still the job's, so that no copy of it comes back from another process."""
    judgement: Judgement


def run_job(job: Job, progress: Callable[[str], None] = lambda stage: None) -> Outcome:
    if job.ranks_only and job.current:
        model = replace(job.current, version=job.number, ranking=job.ranking)
        lowered = lowered_confirmations(job.current.ranking, job.ranking, job.confirmed)
        return Outcome(model, job.baseline, judge_results([lowered], job.ungated))
    # Imported here, so that the daemon's own process loads no scikit-learn.
    from hullwatch.learning.fitting.fit import train
    from hullwatch.learning.fitting.fit_reference import fit_reference, needs_baseline

    pipeline, baseline, reference = job.pipeline, job.baseline, job.current.reference if job.current else None
    for period in job.periods:
        if period.first:
            baseline = BaselineSample.begun(period)
        else:
            reference = fit_reference(pipeline, from_files(job.examples()), baseline, reference)
            baseline = baseline.refreshed(period, reference, pipeline.novelty.budget)
    model = train(pipeline, job.examples(), baseline, job.current, job.number, progress, reference)
    examples = job.examples()
    model = replace(
        model, ranking=job.ranking, summary=model.summary | {"labels": dict(Counter(examples.classes.tolist()))}
    )
    if len(recent := job.recent.take(slice(SAMPLE))):
        rate = {"alert_rate": float(model.classify(recent).alerts.mean()), "alert_rate_of": len(recent)}
        model = replace(model, summary=model.summary | rate)
    news = replace(baseline, anchor=Batch.unset(pipeline)) if baseline.anchor is job.baseline.anchor else baseline
    if job.current is None or job.ungated:
        return Outcome(model, news, Judgement(True, job.ungated))
    presumed = baseline if needs_baseline(pipeline, examples) else BaselineSample.empty(pipeline)
    examples = canonical(examples, pipeline.store.labels)
    batches = dict(zip(job.label_ids.tolist(), job.label_batches.tolist(), strict=True))
    return Outcome(model, news, judge(Trial(job.current, model, examples, presumed, job.recent, batches)))
