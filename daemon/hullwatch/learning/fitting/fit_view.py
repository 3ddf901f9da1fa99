"""Train one view's SVMs with the estimator that the pipeline names."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Train
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.errors import HullwatchError
from hullwatch.learning.fitting.dataset import TrainingData
from hullwatch.model.encoder import JOINT
from hullwatch.model.geometry import ALIKE, evenly, restricted
from hullwatch.model.views import View

FIRST_C, FIRST_GAMMA = 128.0, 0.0625
"""A wide kernel, under which a handful of labels reach the rest of their attack."""
SENSOR_C = 32.0
"""One sensor of several cannot settle what only the others see. A higher C spends most of a retrain trying to."""
CACHE_MEGABYTES = 40
"""For each view. A larger cache saves no time on a baseline's rows, and would be the trainer's peak of memory."""
ENOUGH_TO_SELECT = 30
"""With fewer rows outside the largest class, cross-validation is noise, and the first values stand."""


@dataclass(frozen=True)
class Trained:
    view: View
    stages: dict[str, float]
    rows_kept: int
    certified: bool


def view_names(pipeline: Pipeline) -> list[str]:
    return [*pipeline.sensors, JOINT] if len(pipeline.sensors) > 1 else list(pipeline.sensors)


def select_parameters(settings: Train, data: TrainingData, name: str) -> tuple[float, float]:
    """A view's C and γ."""
    sensors = data.reported.shape[1] if name == JOINT else 1
    columns, rows = _scope(data, name)
    X = restricted(data.X, columns).compress(rows, axis=0)
    C, gamma = _selected(settings, X, data.codes[rows], data.weights[rows], sensors)
    return (min(C, SENSOR_C) if not settings.C and sensors < data.reported.shape[1] else C), gamma


def train_view(settings: Train, data: TrainingData, name: str, C: float, gamma: float, warm: View | None) -> Trained:
    """Starting from the state of `warm` saves time, and ends at the same SVMs."""
    columns, rows = _scope(data, name)
    known, sigmoids = np.unique(data.codes[rows]), np.zeros((len(data.classes), 2))
    if len(known) < 2 or not len(columns):
        return Trained(View(columns, known[:0], sigmoids, {}, {}, C, gamma), {}, 0, True)
    started = time.perf_counter()
    estimator = _estimator(settings, C, gamma)
    start = {"start": warm.state} if warm and warm.state else {}
    try:
        # A weight of zero leaves a row out without a copy of the others.
        estimator.fit(restricted(data.X, columns), data.codes, data.weights * rows, **start)
    except ValueError as error:
        raise HullwatchError(f"train.trainer = {settings.trainer}, sensor {name}: {error}") from None
    if settings.trainer == "ellipsoid" and settings.calibration == "eliminated":
        sigmoids[known] = estimator.sigmoids_
    arrays, state = estimator.machines_.to_arrays(), getattr(estimator, "state_", {})
    return Trained(
        View(columns, known, sigmoids, arrays, state, C, gamma, measures=settings.trainer == "measures"),
        getattr(estimator, "timings_", {"solve": time.perf_counter() - started}),
        int(getattr(estimator, "n_kept_", rows.sum())),
        bool(estimator.certified_),
    )


def _scope(data: TrainingData, name: str) -> tuple[Ints, Bools]:
    """A view's columns, and the rows that it is trained on."""
    columns, present = data.scopes[name]
    return columns, present & ~data.held


def _selected(settings: Train, X: Floats, codes: Ints, weights: Floats, sensors: int) -> tuple[float, float]:
    """C and γ for a view of so many sensors. Their distances add up, so one sensor's γ would be far too narrow."""
    C, gamma = settings.C, settings.gamma and settings.gamma / sensors**2
    if (C and gamma) or not X.size or len(codes) - np.bincount(codes).max() < ENOUGH_TO_SELECT:
        return C or FIRST_C, gamma or FIRST_GAMMA
    if sensors > 1 and not gamma:
        # Validation on known attacks favours narrow kernels. One as wide as the data reaches more of the new ones.
        gamma = 1 / max(2 * float(X[evenly(len(X), 10_000)].var(axis=0).sum()), ALIKE**2)
    from hullwatch.svm.selection import select

    C, gamma = select(X, codes, weights, C=C, gamma=gamma, n_jobs=-1, **_kernel(settings))
    return float(C), float(gamma)


def _estimator(settings: Train, C: float, gamma: float) -> Any:
    # A baseline has no SVMs, and the daemon's own process never trains: neither should load scikit-learn and Numba.
    from hullwatch.svm.cascade import CascadeSVC
    from hullwatch.svm.ellipsoid.ellipsoid_svc import EllipsoidSVC
    from hullwatch.svm.full_svc import FullSVC
    from hullwatch.svm.measures.measure_svc import MeasureSVC

    shared: dict[str, Any] = {"C": C, "gamma": gamma} | _kernel(settings)
    match settings.trainer:
        case "full":
            return FullSVC(**shared, n_jobs=-1)
        case "cascade":
            return CascadeSVC(**shared, n_jobs=-1)
        case "measures":
            return MeasureSVC(**shared)
    return EllipsoidSVC(
        **shared,
        cache_size=CACHE_MEGABYTES,
        clustering=settings.clustering,
        repair=settings.repair,
        calibration="eliminated" if settings.calibration == "eliminated" else None,
        device=settings.device,
        n_jobs=-1,
    )


def _kernel(settings: Train) -> dict[str, Any]:
    return {"kernel": settings.kernel, "degree": settings.degree, "coef0": 1.0}
