import re
from dataclasses import replace

import pytest

from hullwatch.data.arrays import strings
from hullwatch.offline import charts
from hullwatch.offline.evaluation import evaluate
from hullwatch.offline.report import report
from hullwatch.offline.scores import StreamRetrain
from tests.traffic import KNOWN, pipeline, traffic, trained


def evaluated(**counts):
    examples = traffic(7, **counts)
    return evaluate(pipeline(), trained(), examples.batch, examples.classes, {"dos", "probe"})


def test_the_page_has_every_part_and_loads_nothing():
    retrains = StreamRetrain(500, 10, True, "fine"), StreamRetrain(900, 10, False, "flipped")
    page = report(replace(evaluated(**KNOWN, guess=50), retrains=retrains))
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Confusion matrix and recall",
        "Accuracy over time",
        "Detection against false alarms",
        "Calibration",
        "Seen attacks",
        "New attacks",
    ]
    assert re.search('class="refusal".*flipped', page)
    assert not re.search(r"src=|href=|url\(|<script", page)


def test_labels_stay_text():
    evaluation = evaluated(scan=3)
    hostile = strings(["<img onerror=x>"] * 3)
    page = report(replace(evaluation, truth=hostile, labels=hostile))
    assert "<img" not in page
    assert "&lt;img" in page


@pytest.mark.parametrize("kind", ["web", "scan"])
def test_a_single_record_makes_a_page(kind):
    assert "Calibration" in report(evaluated(**{kind: 1}))


def test_the_detection_curve_passes_through_the_model_as_set():
    evaluation = evaluated(**KNOWN, guess=50)
    truth = evaluation.truth.copy()
    truth[:100] = "dos"
    chart = charts.detection(replace(evaluation, truth=truth))
    x, y, _ = chart.dots[0]
    assert y > 5
    assert (round(x, 1), round(y, 1)) in chart.line
