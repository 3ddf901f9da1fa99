"""A model: one immutable value that turns a batch into verdicts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hullwatch.config.pipeline import UNKNOWN, Pipeline
from hullwatch.data.arrays import Bools, Floats, Ints, Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.errors import HullwatchError
from hullwatch.model.encoder import Encoder
from hullwatch.model.fusion import Reliability, among_reported, dempster, log_beliefs, vote
from hullwatch.model.geometry import distinct, nearest
from hullwatch.model.known_attacks import KnownAttacks
from hullwatch.model.novelty import NoveltyModel
from hullwatch.model.ranking import Ranking
from hullwatch.model.reference import ReferenceFit
from hullwatch.model.views import View
from hullwatch.svm.kernels.devices import namespace

BLOCK = 4096
"""Connections scored at a time, which bounds memory."""


@dataclass(frozen=True, eq=False)
class Model:
    version: int
    classes: tuple[str, ...]
    """The first is always the normal class."""
    encoder: Encoder
    views: dict[str, View]
    """One for each sensor, in the pipeline's order, and then the joint view if there are several sensors."""
    log_prior: Floats
    reliability: Reliability
    novelty: NoveltyModel
    attacks: KnownAttacks
    reference: ReferenceFit | None
    summary: dict[str, Any]
    rule: str = "dempster"
    budget: float = 0.0
    novel_confidence: tuple[float, float] = (0.25, 0.5)
    """At the threshold and far beyond it. Of attack types left out of training, under half get their right class."""
    weights: dict[str, float] = field(default_factory=dict)
    """Of the detectors' signs, by name."""
    ranking: Ranking = field(default_factory=Ranking)

    def with_settings(self, pipeline: Pipeline) -> Self:
        """Apply the settings that need no training."""
        require_device(pipeline)
        views = {name: replace(view, device=pipeline.train.device) for name, view in self.views.items()}
        return replace(self, views=views, rule=pipeline.fusion.rule, budget=pipeline.novelty.budget)

    def classify(self, batch: Batch) -> Verdicts:
        if len(batch) > BLOCK:
            parts = (batch.take(slice(first, first + BLOCK)) for first in range(0, len(batch), BLOCK))
            return Verdicts.concatenate([self.classify(part) for part in parts])
        X, reported = self.encode(batch), batch.reported
        log_odds, ratios = self.log_odds(X, reported), self._score_ratio(X, batch)
        chosen, beliefs = self._choose(log_odds, reported)
        whole, outlying = np.asarray(reported.all(axis=1)), ratios > 1
        for name in self._bounded:
            rows = np.flatnonzero((chosen == self._codes[name]) & whole & ~outlying)
            rows = rows[~self.attacks.covers(name, X[rows])]
            chosen[rows], beliefs[rows, 0] = 0, beliefs[rows, 0] + beliefs[rows, self._codes[name]]
        closest, named = np.where(chosen > 0, chosen, _likeliest_attack(beliefs)), chosen > 0
        if len(self.classes) > 1 and len(rows := np.flatnonzero(outlying & whole)):
            centre, gap = nearest(X[rows], self.attacks.centres)
            closest[rows] = np.where(chosen[rows] > 0, chosen[rows], self._centre_codes[centre])
            named[rows] = gap <= self.attacks.reach
        return self._verdicts(log_odds, reported, chosen, beliefs, ratios, closest, named)

    def encode(self, batch: Batch) -> Floats:
        """An absent feature is unknown: it takes its value from the cluster that is nearest in the other features."""
        X = self.encoder(batch)
        if batch.absent is not None:
            centres, absent = np.vstack([self.novelty.normal.centres, self.attacks.centres]), batch.absent
            examples, patterns = distinct(absent.astype(np.float32))
            for pattern, features in enumerate(absent[examples]):
                rows, unknown = np.flatnonzero(patterns == pattern), features[self.encoder.features]
                if unknown.any() and len(centres):
                    closest = nearest(X[rows][:, ~unknown], centres[:, ~unknown])[0]
                    X[np.ix_(rows, unknown)] = centres[closest][:, unknown]
        return X

    def evidence(self, sensor: str, batch: Batch) -> Floats:
        """What one sensor tells the fusion centre: log odds for each class, and then its anomaly score."""
        X = self.encode(batch)
        return np.column_stack([self.views[sensor].log_odds(X), self.novelty.anomaly_score(sensor, X)])

    def fuse(self, evidence: Floats, reported: Bools) -> Verdicts:
        """Decide from the sensors' evidence alone, with no joint view and no distances."""
        evidence = np.where(reported[:, :, None], evidence, 0)
        log_odds, ratios = evidence[:, :, :-1], self.novelty.sensors_ratio(evidence[:, :, -1], self.budget)
        chosen, beliefs = self._choose(log_odds, reported)
        return self._verdicts(log_odds, reported, chosen, beliefs, ratios, _likeliest_attack(beliefs), chosen > 0)

    def log_odds(self, X: Floats, reported: Bools) -> Floats:
        """Each view's evidence for each class. The vote has no use for the joint view."""
        present = np.column_stack([reported, reported.all(axis=1)])
        views = list(self.views.values())[: reported.shape[1] if self.rule == "vote" else None]
        log_odds = np.zeros((len(X), len(views), len(self.classes)))
        for index, view in enumerate(views):
            rows = slice(None) if present[:, index].all() else present[:, index]
            log_odds[rows, index] = view.log_odds(X[rows])
        return log_odds

    def beliefs(self, log_odds: Floats, reported: Bools) -> Floats:
        """The probability of each class, from the sensors' evidence and from the joint view's if it is given."""
        reliability = np.zeros(log_odds.shape[:2])
        reliability[:, : reported.shape[1]] = among_reported(
            self.reliability.alone, self.reliability.together, reported
        )
        if log_odds.shape[1] == len(self.views):
            reliability[reported.all(axis=1)] = self.reliability.jointly
        return np.exp(dempster(log_odds, reliability, self.log_prior))

    def _score_ratio(self, X: Floats, batch: Batch) -> Floats:
        ratios = self.novelty.score_ratio(X, batch.reported, self.budget)
        return np.where(self.novelty.cannot_judge(batch.flows.delay), 0, ratios)

    def _choose(self, log_odds: Floats, reported: Bools) -> tuple[Ints, Floats]:
        beliefs = self.beliefs(log_odds, reported)
        return vote(log_odds, reported) if self.rule == "vote" else beliefs.argmax(axis=1), beliefs

    def _verdicts(
        self,
        log_odds: Floats,
        reported: Bools,
        chosen: Ints,
        beliefs: Floats,
        ratios: Floats,
        closest: Ints,
        named: Bools,
    ) -> Verdicts:
        """An outlier is novel unless the SVMs claim it for an attack. It gets the `closest` class only if `named`."""
        count, local, unknown = len(chosen), log_odds[:, : reported.shape[1]], (ratios > 1) & ~named
        confidence, novel = beliefs[np.arange(count), chosen], (ratios > 1) & ~(named & (chosen > 0))
        least, most = self.novel_confidence
        confidence[novel] = most - (most - least) / ratios[novel]
        return Verdicts(
            classes=self._names[np.select([unknown, novel], [len(self.classes), closest], chosen)],
            confidence=confidence,
            novel=novel,
            model=np.full(count, self.version),
            correction=np.zeros(count, int),
            sensor_classes=self._names[np.where(reported, local.argmax(axis=2), -1)],
            sensor_confidence=np.exp(log_beliefs(local).max(axis=2)) * reported,
            nearest=self._names[np.where(unknown & (closest < len(self.classes)), closest, -1)],
        )

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.classes)}

    @cached_property
    def _centre_codes(self) -> Ints:
        return np.array([self._codes[name] for name in self.attacks.classes], np.intp)

    @cached_property
    def _bounded(self) -> list[str]:
        return self.attacks.named_by_analysts()

    @cached_property
    def _names(self) -> Strings:
        return strings([*self.classes, UNKNOWN, ""])


def _likeliest_attack(beliefs: Floats) -> Ints:
    """With no attack class, the index after the classes."""
    return 1 + beliefs[:, 1:].argmax(axis=1) if beliefs.shape[1] > 1 else np.ones(len(beliefs), np.intp)


def require_device(pipeline: Pipeline) -> None:
    try:
        namespace(pipeline.train.device)
    except ValueError as error:
        raise HullwatchError(f"train.device: {error}") from None
