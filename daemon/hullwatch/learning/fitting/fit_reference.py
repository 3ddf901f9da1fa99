"""Fit what no live label may change: the encoder, C and γ, and the novelty model.

So a label about one thing leaves the verdicts on other things as they were, and retracting it restores them all.
"""

from dataclasses import replace
from hashlib import sha256

import msgspec
import numpy as np

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.errors import HullwatchError
from hullwatch.learning.attribution import attributed
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting.dataset import TrainingData, canonical, from_files, numbered
from hullwatch.learning.fitting.feature_selection import allowed, chosen_by_tree
from hullwatch.learning.fitting.fit_attacks import fit_attacks
from hullwatch.learning.fitting.fit_novelty import broadened, fit_novelty
from hullwatch.learning.fitting.fit_view import select_parameters, view_names
from hullwatch.learning.sampling import among
from hullwatch.model.encoder import Encoder
from hullwatch.model.reference import ReferenceFit


def needs_baseline(pipeline: Pipeline, examples: Examples) -> bool:
    """Without `train.presume_normal`, a baseline only makes up for a lack of normal labels."""
    normal = ~examples.is_attack
    lacking = not (normal & ~examples.live).any() and normal.sum() < pipeline.baseline.connections
    return bool(pipeline.train.presume_normal or lacking)


def fit_reference(
    pipeline: Pipeline, examples: Examples, baseline: BaselineSample, cached: ReferenceFit | None
) -> ReferenceFit:
    """Live labels count only where there is no other normal traffic to learn from."""
    files = from_files(examples)
    baseline = baseline if needs_baseline(pipeline, examples) else BaselineSample.empty(pipeline)
    if not len(baseline.anchor) and NORMAL not in files.classes:
        files = canonical(examples, pipeline.store.labels)
    if not len(baseline.anchor) and NORMAL not in files.classes:
        raise HullwatchError("There is no normal traffic to learn from. Add normal or unlabelled records.")
    settings = msgspec.structs.replace(pipeline.train, device="cpu"), pipeline.numbers, pipeline.categories
    fingerprint = _fingerprint(settings, files.classes.tolist(), files.batch, baseline.anchor)
    if cached is None or cached.fingerprint != fingerprint:
        encoder = _fit_encoder(pipeline, files, baseline.anchor)
        anchor = unlabelled(encoder, baseline.anchor, files) or baseline.anchor
        data, rng = TrainingData.of(files, anchor, encoder, balance=pipeline.train.balance), np.random.default_rng(0)
        parameters = {name: select_parameters(pipeline.train, data, name) for name in view_names(pipeline)}
        novelty = fit_novelty(data, rng)
        cached = ReferenceFit(
            fingerprint, encoder, parameters, novelty, len(novelty.normal.shares), fit_attacks(data, rng)
        )
    later, budget = Batch.concatenate([baseline.late, baseline.rolling]), pipeline.novelty.budget
    if cached.later_fingerprint != (fingerprint := _fingerprint(later, baseline.suspects, budget)):
        X, suspects = cached.encoder(unlabelled(cached.encoder, later, files)), cached.encoder(baseline.suspects)
        novelty = broadened(cached.novelty, cached.anchored, X, suspects, budget)
        cached = replace(cached, novelty=novelty, later_fingerprint=fingerprint)
    return replace(cached, novelty=replace(cached.novelty, unseen_delays=baseline.unseen_delays))


def unlabelled(encoder: Encoder, batch: Batch, labels: Examples) -> Batch:
    """The rows that have no label and belong to no labelled attack."""
    if not (len(batch) and len(labels)):
        return batch
    return batch.take(~among(batch.ids, labels.batch.ids) & ~attributed(encoder, batch, encoder(batch), labels))


def _fit_encoder(pipeline: Pipeline, files: Examples, anchor: Batch) -> Encoder:
    rows, signed = Examples.concatenate([files, Examples.from_file(anchor, NORMAL)]), pipeline.train.kernel != "chi2"
    encoder = Encoder.fit(pipeline.sensors, rows.batch, allowed(pipeline), signed=signed)
    if pipeline.train.select_features:
        kept = chosen_by_tree(encoder(rows.batch), numbered(rows)[1], encoder.features)
        encoder = Encoder.fit(pipeline.sensors, rows.batch, kept, signed=signed)
    return encoder


def _fingerprint(*values: object) -> str:
    digest = sha256()
    for value in values:
        if isinstance(value, Batch):
            digest.update(np.ascontiguousarray(value.numbers).data)
        digest.update(msgspec.msgpack.encode(value.ids.tolist() if isinstance(value, Batch) else value))
    return digest.hexdigest()
