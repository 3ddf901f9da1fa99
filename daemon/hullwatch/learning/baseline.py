"""Keep a sample of unlabelled traffic that is presumed normal, because nobody labels normal traffic."""

import time
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.arrays import Bools, Floats, Ids, Strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.feature_selection import allowed
from hullwatch.model.encoder import Encoder
from hullwatch.model.geometry import ALIKE, evenly, nearest
from hullwatch.model.model import Model
from hullwatch.model.provenance import Presumed

SIZE = 5000
"""The sample is topped up to this size. A larger first sample is kept whole."""
HOPS = 4
"""An attack label evicts its look-alikes, then theirs, and so on this many times."""
FIRST_HOP = 0.8
SAME_SOURCE = 0.35
"""Distances shrink by this factor between one host's connections."""
PECULIAR = 2.5 * ALIKE
"""A label reaches that far only for what no other host does within this distance: an infected desk also browses."""
MAX_LABELS = 5000


def presume(pipeline: Pipeline, examples: Examples, unlabelled: Batch, previous: Model | None) -> Presumed:
    """The sample for the next model. Without `train.presume_normal` it only makes up for a lack of normal labels."""
    nothing, now = Batch.unset(pipeline), time.time()
    kept = Presumed(nothing, nothing, now)
    if stored := previous and previous.memory.presumed:
        kept = Presumed(stored.sample.batch(), stored.waiting.batch(), stored.refreshed)
    normal = np.count_nonzero(examples.classes == NORMAL)
    needed = normal == 0 or (len(kept.sample) > 0 and normal < pipeline.baseline.connections)
    if not (pipeline.train.presume_normal or needed):
        return Presumed(nothing, nothing, now)
    labelled = set(examples.batch.ids)
    kept = replace(kept, sample=kept.sample.take(_outside(kept.sample.ids, labelled)))
    offered = unlabelled.take(_outside(unlabelled.ids, labelled | set(kept.sample.ids)))
    if previous is None:
        kept = replace(kept, sample=offered)
    elif now - kept.refreshed >= pipeline.baseline.every:
        kept = _refreshed(kept, offered, previous, now)
    elif len(kept.sample) < SIZE:
        kept = replace(kept, sample=_topped_up(kept.sample, offered.take(_calm(previous, offered)[0])))
    evicted = _like_attacks(pipeline, kept.sample, examples)
    # Labels that leave nothing normal must still give a candidate, so that the gate can refuse them.
    return kept if evicted.all() and not normal else replace(kept, sample=kept.sample.take(~evicted))


def _refreshed(kept: Presumed, offered: Batch, model: Model, now: float) -> Presumed:
    """Renew up to half of the sample. A crowd of novel connections joins only if it has lasted since the last time."""
    calm, novel = _calm(model, offered)
    lasting = nearest(model.encoding(offered), model.encoding(kept.waiting))[1] < FIRST_HOP
    lasting &= _outside(offered.ids, set(kept.waiting.ids))
    admitted = offered.take(calm | (novel & lasting))
    staying = kept.sample.take(evenly(len(kept.sample), max(SIZE // 2, SIZE - len(admitted))))
    return Presumed(_topped_up(staying, admitted), offered.take(novel & ~calm), now)


def _calm(model: Model, offered: Batch) -> tuple[Bools, Bools]:
    """The connections that may join the sample at once, and the novel ones.

    Novel connections may join while they are about as rare as the budget has them. Were they always kept out, the
    thresholds would tighten at every refresh.
    """
    verdicts = model.classify(offered)
    expected = verdicts.novel.sum() <= 2 * model.budget * len(offered)
    suspect = verdicts.alerts & ~(verdicts.novel & expected)
    return ~suspect & (_gaps(model.encoding, offered, offered.take(suspect)) > FIRST_HOP), verdicts.novel


def _like_attacks(pipeline: Pipeline, sample: Batch, examples: Examples) -> Bools:
    """Spread from the attack labels, but never to a connection that is nearer to a normal label."""
    is_attack = examples.classes != NORMAL
    if not (len(sample) and is_attack.any()):
        return np.zeros(len(sample), bool)
    sides = (np.flatnonzero(side) for side in (is_attack, ~is_attack))
    attacks, normal = (examples.batch.take(rows[evenly(len(rows), MAX_LABELS)]) for rows in sides)
    encoding = Encoder.fit(pipeline.sensors, Batch.concatenate([sample, attacks, normal]), allowed(pipeline))
    X = encoding(sample)
    gaps, cleared = (nearest(X, encoding(labelled))[1] for labelled in (attacks, normal))
    others = (gaps >= FIRST_HOP) & _outside(sample.flows.source_ip.text(), set(attacks.flows.source_ip.text()))
    kin = np.flatnonzero(_gaps(encoding, sample, attacks) < FIRST_HOP)
    reached = gaps < FIRST_HOP
    reached[kin] |= nearest(X[kin], X[others])[1] > PECULIAR
    reached = fresh = reached & (gaps < cleared)
    for _ in range(HOPS):
        fresh = ~reached & (nearest(X, X[fresh])[1] < np.minimum(ALIKE, cleared))
        reached = reached | fresh
    return reached


def _gaps(encoding: Encoder, batch: Batch, suspects: Batch) -> Floats:
    """How far each connection lies from the nearest suspect."""
    X, points = encoding(batch), encoding(suspects)
    gaps, sources, suspected = nearest(X, points)[1], batch.flows.source_ip.text(), suspects.flows.source_ip.text()
    for source in set(sources) & set(suspected) - {""}:
        rows = sources == source
        gaps[rows] = np.minimum(gaps[rows], SAME_SOURCE * nearest(X[rows], points[suspected == source])[1])
    return gaps


def _topped_up(sample: Batch, offered: Batch) -> Batch:
    return Batch.concatenate([sample, offered.take(evenly(len(offered), SIZE - len(sample)))])


def _outside(names: Ids | Strings, group: set[str]) -> Bools:
    return np.fromiter((name not in group for name in names), bool, len(names))
