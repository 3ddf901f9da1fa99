"""A model: one immutable value that turns a batch into verdicts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hullwatch.arrays import Bools, Floats, Strings, strings
from hullwatch.detect.encoding import Encoding
from hullwatch.detect.fusion import among_reported, dempster, log_beliefs, vote
from hullwatch.detect.geometry import nearest
from hullwatch.detect.memory import Memory
from hullwatch.detect.novelty import Landmarks
from hullwatch.detect.verdicts import Verdicts
from hullwatch.detect.views import JOINT, View
from hullwatch.errors import HullwatchError
from hullwatch.learn.devices import namespace
from hullwatch.pipeline.settings import UNKNOWN, Pipeline
from hullwatch.records.batch import Batch

BLOCK = 4096
"""Connections decided at a time, which bounds memory."""


@dataclass(frozen=True, eq=False)
class Model:
    version: int
    classes: tuple[str, ...]
    """The first is always the normal class."""
    encoding: Encoding
    views: dict[str, View]
    """One for each sensor, in the pipeline's order, and then the joint view if there are several sensors."""
    log_prior: Floats
    reliability: Floats
    """Of each view, where every sensor has reported."""
    sensor_reliability: Floats
    """Of each sensor, without the joint view."""
    landmarks: dict[str, Landmarks]
    """For each sensor, and for the joint view."""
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
        X = self.encoding(batch)
        log_odds = self.log_odds(X, batch.reported)
        beliefs = self.beliefs(log_odds, batch.reported)
        return self._decide(log_odds, batch.reported, beliefs, self.remoteness(X, batch.reported))

    def evidence(self, sensor: str, batch: Batch) -> Floats:
        """What one sensor tells the fusion centre: log odds for each class, then the distance from normal traffic."""
        X = self.encoding(batch)
        return np.column_stack([self.views[sensor].log_odds(X), self.landmarks[sensor].distance(X)])

    def fuse(self, evidence: Floats, reported: Bools) -> Verdicts:
        """Decide from the sensors' evidence alone, with no joint view."""
        evidence = np.where(reported[:, :, None], evidence, 0)
        log_odds = evidence[:, :, :-1]
        return self._decide(log_odds, reported, self.beliefs(log_odds, reported), self._remotest(evidence[:, :, -1]))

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
        reliability[:, : reported.shape[1]] = among_reported(self.sensor_reliability, reported)
        if log_odds.shape[1] == len(self.views):
            reliability[reported.all(axis=1)] = self.reliability
        return np.exp(dempster(log_odds, reliability, self.log_prior))

    def remoteness(self, X: Floats, reported: Bools) -> Floats:
        """Each row's distance from normal traffic, in units of the distance at which it is novel."""
        remoteness, whole = np.zeros(len(X)), reported.all(axis=1)
        if self.budget == 0:
            return remoteness
        joint = self.landmarks[JOINT]
        remoteness[whole] = joint.distance(X[whole]) / joint.threshold(self.budget)
        if not whole.all():
            distances = np.column_stack([self.landmarks[name].distance(X[~whole]) for name in self.encoding.sensors])
            remoteness[~whole] = self._remotest(np.where(reported[~whole], distances, 0))
        return remoteness

    def _remotest(self, distances: Floats) -> Floats:
        """The sensors share the budget equally."""
        share = self.budget / len(self.encoding.sensors)
        thresholds = [self.landmarks[name].threshold(share) for name in self.encoding.sensors]
        return np.asarray((np.where(np.isfinite(distances), distances, 0) / thresholds).max(axis=1))

    def _decide(self, log_odds: Floats, reported: Bools, beliefs: Floats, remoteness: Floats) -> Verdicts:
        rows, local = np.arange(len(beliefs)), log_odds[:, : reported.shape[1]]
        chosen = vote(local, reported) if self.rule == "vote" else beliefs.argmax(axis=1)
        confidence, novel = beliefs[rows, chosen], remoteness > 1
        if (overruled := novel & (chosen == 0)).any():
            attacks = np.column_stack([beliefs[overruled, 1:], np.full(overruled.sum(), 1e-300)])
            chosen[overruled] = 1 + attacks.argmax(axis=1)
            confidence[overruled] = attacks.max(axis=1) / attacks.sum(axis=1) * (1 - 0.5 / remoteness[overruled])
        return Verdicts(
            classes=self._names[chosen],
            confidence=confidence,
            novel=novel,
            model=np.full(len(rows), self.version),
            correction=np.zeros(len(rows), int),
            sensor_classes=self._names[np.where(reported, local.argmax(axis=2), -1)],
            sensor_confidence=np.exp(log_beliefs(local).max(axis=2)) * reported,
        )

    @cached_property
    def _names(self) -> Strings:
        return strings([*self.classes, UNKNOWN, ""])


def require_device(pipeline: Pipeline) -> None:
    try:
        namespace(pipeline.train.device)
    except ValueError as error:
        raise HullwatchError(f"train.device: {error}") from None
