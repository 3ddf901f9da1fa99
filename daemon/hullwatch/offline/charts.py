"""The report's charts as plain values, in the coordinates of their drawings."""

from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.offline.scores import Evaluation

HEIGHT, TICKS = 220, 5
WINDOWS = 40


@dataclass(frozen=True)
class Chart:
    """Points run from the top left corner of the plot. A tick is a place and its text."""

    width: int
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    line: list[tuple[float, float]]
    dots: list[tuple[float, float, str]]
    rules: tuple[tuple[float, bool, str], ...] = ()
    diagonal: bool = False


def detection(evaluation: Evaluation) -> Chart | None:
    """The alerts that remain as the least confident are dropped, and those gained as doubtful normals are added."""
    verdicts, attacks = evaluation.verdicts, evaluation.attacks
    if attacks.all() or not attacks.any():
        return None
    suspicion = np.where(verdicts.alerts, 1 + verdicts.confidence, 1 - verdicts.confidence)
    order = np.argsort(-suspicion, kind="stable")
    ends = np.flatnonzero(np.diff(suspicion[order], append=-1))
    false, true = (np.append(0, np.cumsum(side[order])[ends] / side.sum()) for side in (~attacks, attacks))
    here = float(verdicts.alerts[~attacks].mean()), float(verdicts.alerts[attacks].mean())
    widest = next(limit for limit in (0.05, 0.1, 0.25, 0.5, 1.0) if limit >= min(2 * here[0], 1))
    rates = np.union1d(np.linspace(0, widest, 150), [here[0]])
    width, heights = 400, true[np.searchsorted(false, rates, side="right") - 1]
    dot = here[0] / widest * width, (1 - here[1]) * HEIGHT, f"As set: {here[1]:.1%} caught, {here[0]:.1%} false alarms"
    line = _points(rates / widest, heights, width)
    return Chart(width, "False alarms", "Attacks flagged", _ticks(0, widest, width), _upright(0), line, [dot])


def calibration(evaluation: Evaluation) -> Chart:
    bands, width = evaluation.calibration(), 400
    stated, true, _ = np.array(bands).T
    line = _points(stated, true, width)
    notes = (f"{count:,} verdicts, {said:.0%} confident, {right:.0%} right" for said, right, count in bands)
    dots = [(x, y, note) for (x, y), note in zip(line, notes, strict=True)]
    return Chart(width, "Confidence", "Right", _ticks(0, 1, width), _upright(0), line, dots, diagonal=True)


def over_time(evaluation: Evaluation) -> Chart:
    right, width = evaluation.right, 900
    windows = np.array_split(np.arange(len(right)), max(1, min(WINDOWS, len(right) // 50)))
    middles, shares = np.array([(rows.mean(), right[rows].mean()) for rows in windows]).T
    low = next(limit for limit in (0.95, 0.9, 0.75, 0.5, 0.0) if limit <= shares.min())
    x_ticks = [(share * width, f"{share * len(right):,.0f}") for share in np.linspace(0, 1, TICKS + 1)]
    line = _points(middles / len(right), (shares - low) / (1 - low), width)
    rules = tuple(
        (retrain.after / len(right) * width, retrain.accepted, f"{retrain.labels:,} labels: {retrain.reason}")
        for retrain in evaluation.retrains
    )
    return Chart(width, "Records", "Right", x_ticks, _upright(low), line, [], rules)


def _points(across: Floats, up: Floats, width: int) -> list[tuple[float, float]]:
    return list(zip((across * width).round(1).tolist(), ((1 - up) * HEIGHT).round(1).tolist(), strict=True))


def _ticks(low: float, high: float, length: int) -> list[tuple[float, str]]:
    return [(step / TICKS * length, f"{low + (high - low) * step / TICKS:.0%}") for step in range(TICKS + 1)]


def _upright(low: float) -> list[tuple[float, str]]:
    return [(HEIGHT - place, text) for place, text in _ticks(low, 1, HEIGHT)]
