"""An evaluation as one HTML page that loads nothing else."""

from collections import Counter
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from hullwatch.offline import charts
from hullwatch.offline.scores import TITLES, Evaluation, shown

MAX_LABELS = 200


@dataclass(frozen=True)
class Attack:
    label: str
    class_: str
    unseen: bool
    records: int
    flagged: float
    right: float


def report(evaluation: Evaluation) -> str:
    pages = Environment(loader=PackageLoader("hullwatch.offline"), autoescape=True, undefined=StrictUndefined)
    pages.filters["shown"] = shown
    return pages.get_template("report.html").render(
        pipeline=evaluation.pipeline,
        retrains=evaluation.retrains,
        figures=evaluation.figures(),
        titles=TITLES,
        attacks=_attacks(evaluation),
        height=charts.HEIGHT,
        detection=charts.detection(evaluation),
        calibration=charts.calibration(evaluation),
        over_time=charts.over_time(evaluation),
    )


def _attacks(evaluation: Evaluation) -> list[Attack]:
    """The commonest attack labels, each with how its records fared."""
    attacks, labels = evaluation.attacks, evaluation.labels
    kinds = Counter(zip(labels[attacks], evaluation.truth[attacks], evaluation.unseen[attacks].tolist(), strict=True))
    flagged, right = (Counter(labels[flags]) for flags in (evaluation.verdicts.alerts, evaluation.right))
    return [
        Attack(label, class_, unseen, count, flagged[label] / count, right[label] / count)
        for (label, class_, unseen), count in kinds.most_common(MAX_LABELS)
    ]
