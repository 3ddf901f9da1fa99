"""One retrain: from the stored labels to a model file and the gate's word on it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.learning.fit import train
from hullwatch.learning.gate import judge
from hullwatch.model.model import Model
from hullwatch.service.training_worker import Job
from hullwatch.store.model_store import Version
from hullwatch.store.sample import TrafficSample
from hullwatch.store.state import State
from hullwatch.store.training_set import TrainingSet


def retrain(
    pipeline: Pipeline,
    state: State,
    training_set: TrainingSet,
    job: Job,
    previous: Model | None,
    progress: Callable[[str], None] = lambda stage: None,
) -> tuple[Version, Model]:
    """The caller records the version. Until then nothing has changed."""
    examples, revision = training_set.read(job.parent.revision if job.parent and previous else 0, job.until)
    sample = TrafficSample(state.recent_db, pipeline).batch
    labelled = set(sample.ids.tolist()).intersection(examples.batch.ids.tolist())
    unlabelled = sample.take(np.array([id_ not in labelled for id_ in sample.ids.tolist()], dtype=bool))
    model = train(pipeline, examples, unlabelled, previous, job.number, progress)

    reason = "Not judged, because a user asked for it." if job.parent else "The first model."
    version = Version(
        job.number, "accepted", job.parent.number if job.parent else None, revision, reason, model.summary
    )
    if job.gated and previous:
        judgement = judge(pipeline, previous, model, examples, unlabelled)
        version = replace(
            version,
            status="accepted" if judgement.accepted else "refused",
            reason=judgement.reason,
            figures=judgement.figures,
        )
    if version.status == "accepted":
        state.models.write(model)
    return version, model
