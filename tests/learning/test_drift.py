import math

import numpy as np

from hullwatch.data.arrays import strings
from hullwatch.learning.drift import WINDOW, Drift


def watch(*rates):
    """The signals after each stretch of traffic, which is novel and misjudged at the given rate."""
    drift, rng, signals = Drift(), np.random.default_rng(0), []
    for rate in rates:
        for flags in rng.uniform(size=(200, 33)) < rate:
            drift.observe_novelty(flags)
            drift.observe_labels(np.where(flags, "dos", "normal").astype(object), strings(["normal"] * len(flags)))
        signals.append(drift.detected())
    return signals


def test_a_rise_is_reported_once_and_a_steady_rate_never():
    assert watch(0.02, 0.02, 0.5) == [[], [], ["errors", "novelty"]]


def test_a_fall_is_not_drift():
    assert watch(0.5, 0.02) == [[], []]


def test_rolling_scores_cover_the_latest_labels():
    drift = Drift()
    assert math.isnan(drift.rolling()[0])
    drift.observe_labels(strings(["normal"] * 10), strings(["probe"] * 10))
    given, truth = ["normal", "dos", "dos", "dos"], ["normal", "normal", "dos", "dos"]
    drift.observe_labels(strings(given * (WINDOW // 4)), strings(truth * (WINDOW // 4)))
    assert drift.rolling() == (0.75, 0.5, {"dos": 1.0, "normal": 0.5})
