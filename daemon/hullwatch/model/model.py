"""A model: one immutable value that turns a batch into verdicts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hullwatch.config.pipeline import UNKNOWN, Pipeline
from hullwatch.data.arrays import Bools, Floats, Ints, Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.errors import HullwatchError
from hullwatch.model.encoder import JOINT, Encoder
from hullwatch.model.fusion import Reliability, among_reported, dempster, log_beliefs, vote
from hullwatch.model.geometry import nearest
from hullwatch.model.novelty import NoveltyModel
from hullwatch.model.provenance import Memory
from hullwatch.model.views import View
from hullwatch.svm.kernels.devices import namespace

BLOCK = 4096
"""Connections decided at a time, which bounds memory."""


@dataclass(frozen=True, eq=False)
class Model:
    version: int
    classes: tuple[str, ...]
    """The first is always the normal class."""
    encoding: Encoder
    views: dict[str, View]
    """One for each sensor, in the pipeline's order, and then the joint view if there are several sensors."""
    log_prior: Floats
    reliability: Reliability
    atlas: NoveltyModel
    memory: Memory
    summary: dict[str, Any]
    rule: str = "dempster"
    budget: float = 0.0

    def with_settings(self, pipeline: Pipeline) -> Self:
        """Apply the settings that need no training."""
        require_device(pipeline)
        views = {name: replace(view, device=pipeline.train.device) for name, view in self.views.items()}
        return replace(self, views=views, rule=pipeline.fusion.rule, budget=pipeline.novelty.budget)

    def classify(self, batch: Batch) -> Verdicts:
        if len(batch) > BLOCK:
            parts = (batch.take(slice(first, first + BLOCK)) for first in range(0, len(batch), BLOCK))
            return Verdicts.concatenate([self.classify(part) for part in parts])
        X, reported = self.encoding(batch), batch.reported
        log_odds, remoteness = self.log_odds(X, reported), self.remoteness(X, reported)
        chosen, beliefs = self._choose(log_odds, reported)
        likest, explained = _likeliest_attack(beliefs), chosen > 0
        if len(self.classes) > 1 and (remote := (remoteness > 1) & reported.all(axis=1)).any():
            attack, gap = nearest(X[remote], self.atlas.attacks)
            likest[remote] = self.atlas.attack_classes[attack]
            explained[remote] &= gap <= self.atlas.reach
        return self._verdicts(log_odds, reported, chosen, beliefs, remoteness * ~explained, likest)

    def evidence(self, sensor: str, batch: Batch) -> Floats:
        """What one sensor tells the fusion centre: log odds for each class, and then its surprise."""
        X = self.encoding(batch)
        return np.column_stack([self.views[sensor].log_odds(X), self.atlas.surprise(sensor, X)])

    def fuse(self, evidence: Floats, reported: Bools) -> Verdicts:
        """Decide from the sensors' evidence alone, with no joint view."""
        evidence = np.where(reported[:, :, None], evidence, 0)
        log_odds, remoteness = evidence[:, :, :-1], self._remotest(evidence[:, :, -1])
        chosen, beliefs = self._choose(log_odds, reported)
        return self._verdicts(
            log_odds, reported, chosen, beliefs, remoteness * (chosen == 0), _likeliest_attack(beliefs)
        )

    def log_odds(self, X: Floats, reported: Bools) -> Floats:
        """Each view's evidence for each class. The vote has no use for the joint view."""
        present = np.column_stack([reported, reported.all(axis=1)])
        views = list(self.views.values())[: reported.shape[1] if self.rule == "vote" else None]
        log_odds = np.zeros((len(X), len(views), len(self.classes)))
        for index, view in enumerate(views):
            rows = _rows(present[:, index])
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

    def remoteness(self, X: Floats, reported: Bools) -> Floats:
        """Each row's surprise, as a multiple of the surprise at which it lies outside normal traffic."""
        remoteness, whole = np.zeros(len(X)), np.asarray(reported.all(axis=1))
        if self.budget:
            rows = _rows(whole)
            remoteness[rows] = self.atlas.surprise(JOINT, X[rows]) / self.atlas.usual[JOINT].threshold(self.budget)
        if self.budget and not whole.all():
            surprises = np.column_stack([self.atlas.surprise(name, X[~whole]) for name in self.encoding.sensors])
            remoteness[~whole] = self._remotest(surprises * reported[~whole])
        return remoteness

    def _remotest(self, surprises: Floats) -> Floats:
        """Sensors that judge apart share the budget equally."""
        sensors = self.encoding.sensors
        thresholds = [self.atlas.usual[name].threshold(self.budget / len(sensors)) for name in sensors]
        return np.asarray((surprises / thresholds).max(axis=1))

    def _choose(self, log_odds: Floats, reported: Bools) -> tuple[Ints, Floats]:
        beliefs = self.beliefs(log_odds, reported)
        return vote(log_odds, reported) if self.rule == "vote" else beliefs.argmax(axis=1), beliefs

    def _verdicts(
        self, log_odds: Floats, reported: Bools, chosen: Ints, beliefs: Floats, remoteness: Floats, likest: Ints
    ) -> Verdicts:
        """A novel connection that the SVMs took for normal gets the attack class that it is most like."""
        count, local, novel = len(chosen), log_odds[:, : reported.shape[1]], remoteness > 1
        confidence, overruled = beliefs[np.arange(count), chosen], novel & (chosen == 0)
        # Of attack types left out of training, under half get their right class.
        confidence[novel] = 0.5 - 0.25 / remoteness[novel]
        return Verdicts(
            classes=self._names[np.where(overruled, likest, chosen)],
            confidence=confidence,
            novel=novel,
            model=np.full(count, self.version),
            correction=np.zeros(count, int),
            sensor_classes=self._names[np.where(reported, local.argmax(axis=2), -1)],
            sensor_confidence=np.exp(log_beliefs(local).max(axis=2)) * reported,
        )

    @cached_property
    def _names(self) -> Strings:
        return strings([*self.classes, UNKNOWN, ""])


def _likeliest_attack(beliefs: Floats) -> Ints:
    """With no attack class, the index after the classes."""
    return 1 + beliefs[:, 1:].argmax(axis=1) if beliefs.shape[1] > 1 else np.ones(len(beliefs), np.intp)


def _rows(flags: Bools) -> Bools | slice:
    """An index that copies nothing in the usual case."""
    return slice(None) if flags.all() else flags


def require_device(pipeline: Pipeline) -> None:
    try:
        namespace(pipeline.train.device)
    except ValueError as error:
        raise HullwatchError(f"train.device: {error}") from None
