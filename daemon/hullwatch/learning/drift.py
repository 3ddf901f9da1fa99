"""Notice that the model makes more errors or that the traffic changes, and keep rolling scores."""

from collections import Counter, deque

import numpy as np
from river.drift import ADWIN

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Strings

WINDOW = 2000
"""The number of latest labels that the rolling scores cover."""
NOVELTY_GROUP = 50
"""ADWIN takes the share of novel connections in groups of this size, to keep its cost far below that of scoring."""


class RiseDetector:
    """ADWIN (Bifet and Gavaldà 2007) on a stream of flags. Only a rise is reported."""

    def __init__(self, group: int) -> None:
        self._adwin, self._group = ADWIN(clock=4 if group > 1 else 16), group
        self._rest = np.zeros(0, bool)
        self.risen = False

    def observe(self, flags: Bools) -> None:
        flags = np.concatenate([self._rest, flags])
        whole = len(flags) - len(flags) % self._group
        self._rest = flags[whole:]
        for share in flags[:whole].reshape(-1, self._group).mean(axis=1).tolist():
            before = self._adwin.estimation
            self._adwin.update(share)
            self.risen |= self._adwin.drift_detected and self._adwin.estimation > before


class Drift:
    def __init__(self) -> None:
        self._signals = {"errors": RiseDetector(1), "novelty": RiseDetector(NOVELTY_GROUP)}
        self._latest: deque[tuple[str, bool]] = deque(maxlen=WINDOW)

    def observe_novelty(self, novel: Bools) -> None:
        self._signals["novelty"].observe(novel)

    def observe_labels(self, given: Strings, truth: Strings) -> None:
        """Score the verdicts that were given before these labels were known."""
        right = np.asarray(given == truth, bool)
        self._signals["errors"].observe(~right)
        self._latest.extend(zip(truth.tolist(), right.tolist(), strict=True))

    def detected(self) -> list[str]:
        """The signals that have risen since the last call."""
        risen = [name for name, signal in self._signals.items() if signal.risen]
        for signal in self._signals.values():
            signal.risen = False
        return risen

    def rolling(self) -> tuple[float, float, dict[str, float]]:
        """Accuracy, false-alarm rate and recall by class. A rate with no labels is NaN."""
        counts = Counter(self._latest)
        names = sorted({name for name, _ in counts})
        recall = {name: counts[name, True] / (counts[name, True] + counts[name, False]) for name in names}
        accuracy = sum(counts[name, True] for name in names) / len(self._latest) if names else np.nan
        return accuracy, 1 - recall.get(NORMAL, np.nan), recall
