"""Verdicts beside the truth, and the figures that follow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.arrays import Bools, Strings
from hullwatch.data.verdicts import Verdicts


@dataclass(frozen=True)
class StreamRetrain:
    after: int
    """The number of records scored before it."""
    labels: int
    accepted: bool
    reason: str


@dataclass(frozen=True)
class Evaluation:
    pipeline: str
    verdicts: Verdicts
    truth: Strings
    labels: Strings
    """Each record's label in its one spelling. Several labels may share a class."""
    unseen: Bools
    """Whether the record is an attack whose label the training set did not have."""
    retrains: tuple[StreamRetrain, ...] = ()

    @property
    def right(self) -> Bools:
        return np.asarray(self.verdicts.closest_classes == self.truth, bool)

    @property
    def attacks(self) -> Bools:
        return np.asarray(self.truth != NORMAL, bool)

    def figures(self) -> dict[str, Any]:
        """Rates are fractions, or None where there is nothing to count."""
        given, alerts, attacks, right = self.verdicts.closest_classes, self.verdicts.alerts, self.attacks, self.right
        classes, columns = _ordered(self.truth), _ordered(np.concatenate([self.truth, given]))
        truly, said = ({name: side == name for name in columns} for side in (self.truth, given))
        f1 = [2 * right[truly[name]].sum() / (truly[name].sum() + said[name].sum()) for name in classes]
        figures: dict[str, Any] = {
            "records": len(right),
            "accuracy": share(right),
            "binary_accuracy": share(alerts == attacks),
            "macro_f1": float(np.mean(f1)),
            "false_alarm_rate": share(alerts[~attacks]),
            "detection_rate": share(alerts[attacks]),
            "seen_attacks_flagged": share(alerts[attacks & ~self.unseen]),
            "unseen_attacks_flagged": share(alerts[self.unseen]),
            "calibration_error": sum(n * abs(stated - true) for stated, true, n in self.calibration()) / len(right),
            "recall": {name: share(right[truly[name]]) for name in classes},
            "confusion": {a: {b: int((truly[a] & said[b]).sum()) for b in columns} for a in classes},
        }
        if self.retrains:
            figures["labels_used"] = sum(retrain.labels for retrain in self.retrains)
            figures["swaps"] = sum(retrain.accepted for retrain in self.retrains)
            figures["refusals"] = len(self.retrains) - figures["swaps"]
        return figures

    def calibration(self, bins: int = 10) -> list[tuple[float, float, int]]:
        """For each band of confidence: its mean, the share of its verdicts that are right, and their number."""
        confidence, right = self.verdicts.confidence, self.right
        bands = np.minimum(confidence * bins, bins - 1).astype(int)
        members = (bands == band for band in np.unique(bands))
        return [(float(confidence[rows].mean()), float(right[rows].mean()), int(rows.sum())) for rows in members]

    def text(self) -> str:
        figures = self.figures()
        headline = [[title, shown(figures[key])] for key, title in TITLES.items() if figures.get(key) is not None]
        confusion = figures["confusion"]
        rows = [[name, *map(shown, row.values()), shown(figures["recall"][name])] for name, row in confusion.items()]
        return f"{_aligned(headline)}\n\n{_aligned([['truth / verdict', *confusion[rows[0][0]], 'recall'], *rows])}"


TITLES = {
    "records": "Records",
    "accuracy": "Accuracy",
    "binary_accuracy": "Attack or not",
    "macro_f1": "Macro F1",
    "false_alarm_rate": "False alarms",
    "seen_attacks_flagged": "Seen attacks flagged",
    "unseen_attacks_flagged": "New attacks flagged",
    "calibration_error": "Calibration error",
    "labels_used": "Labels used",
    "swaps": "Swaps",
    "refusals": "Refusals",
}


def share(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None


def shown(figure: float | int) -> str:
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.1%}"


def _ordered(classes: Strings) -> list[str]:
    return sorted(set(classes), key=lambda name: (name != NORMAL, name))


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
