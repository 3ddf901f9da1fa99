"""Train one view's SVMs with the estimator that the pipeline names."""

from dataclasses import dataclass

import numpy as np

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.views import View
from hullwatch.errors import HullwatchError
from hullwatch.learn.ellipsoid_svc import EllipsoidSVC
from hullwatch.learn.full_svc import FullSVC
from hullwatch.pipeline.learning import Train

DEFAULT_C, DEFAULT_GAMMA = 32.0, 1.0


@dataclass(frozen=True)
class Trained:
    view: View
    """Not yet calibrated."""
    stages: dict[str, float]
    rows_kept: int
    certified: bool


def train_view(
    settings: Train, X: Floats, codes: Ints, weights: Floats, columns: Ints, classes: int, previous: View | None
) -> Trained:
    C, gamma = settings.C or DEFAULT_C, settings.gamma or DEFAULT_GAMMA
    known, sigmoids = np.unique(codes), np.zeros((classes, 2))
    if len(known) < 2 or not len(columns):
        return Trained(View(columns, known[:0], sigmoids, {}, {}, C, gamma), {}, 0, True)
    shared = dict(C=C, gamma=gamma, kernel=settings.kernel, degree=settings.degree, coef0=1.0)
    if settings.trainer == "full":
        estimator = FullSVC(**shared).fit(X, codes, weights)
    else:
        estimator = EllipsoidSVC(**shared, calibration=None, n_jobs=-1).fit(
            X, codes, weights, start=previous.state if previous and previous.state else None
        )
    view = View(columns, known, sigmoids, estimator.machines_.to_arrays(), getattr(estimator, "state_", {}), C, gamma)
    return Trained(
        view, getattr(estimator, "timings_", {}), int(getattr(estimator, "n_kept_", len(X))), bool(estimator.certified_)
    )
