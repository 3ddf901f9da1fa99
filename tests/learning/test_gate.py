import json
from dataclasses import replace

import numpy as np
import pytest

from hullwatch.data.examples import Examples
from hullwatch.learning.fit import train
from hullwatch.learning.gate import judge
from tests.traffic import (
    CALM,
    FILE,
    KNOWN,
    NO_LABELS,
    after,
    baseline,
    connections,
    labels,
    pipeline,
    trained,
)

RECENT = connections(5, **KNOWN)


def tried(current, earlier, new, recent=RECENT):
    examples = after(earlier, new)
    return judge(pipeline(), current, train(pipeline(), examples, recent, current, 9), examples, recent)


@pytest.mark.parametrize(
    "new",
    [
        labels(3, **KNOWN),
        labels(3, guess=3),
        labels(3, backup=40),
        Examples.concatenate([labels(3, web=200, scan=200), labels(4, "dos", dns=10)]),
    ],
    ids=["a whole stream", "a new attack", "false alarms", "a few mistakes"],
)
def test_honest_labels_pass(new):
    judgement = tried(trained(), FILE, new)
    assert judgement.accepted, judgement.reason


@pytest.mark.parametrize(
    ("new", "harmed"),
    [
        (labels(3, "normal", flood=200), "held-out dos"),
        (labels(3, "dos", web=300), "held-out normal"),
        (labels(3, "dos", scan=200), "earlier probe"),
        (labels(3, "normal", flood=25), "contradictions"),
    ],
)
def test_flipped_labels_are_refused_with_the_figures(new, harmed):
    judgement = tried(trained(), FILE, new)
    figure = json.loads(json.dumps(judgement.figures))[harmed]
    assert not judgement.accepted
    assert figure["harm"] > figure["allowed"]


def test_honest_labels_pass_where_they_tip_two_classes_that_look_the_same():
    def twins(seed, normal, attacks):
        examples = Examples.concatenate([labels(seed, "normal", guess=normal), labels(seed + 1, guess=attacks)])
        examples.batch.numbers[:] = [900, 1200, 6, 30, 1]
        return examples

    earlier = after(FILE, twins(3, 60, 70))
    current = train(pipeline(), earlier, RECENT, trained(), 2)
    new = Examples.concatenate([twins(5, 30, 5), labels(7, **KNOWN)])
    judgement = tried(current, earlier, new)
    assert set(current.classify(twins(9, 1, 1).batch).classes) == {"login"}
    assert judgement.accepted, judgement.reason


def test_the_first_attack_labels_pass_even_if_the_attack_is_most_of_the_traffic():
    recent = connections(2, **CALM, flood=3000)
    assert tried(train(pipeline(), NO_LABELS, recent, None, 1), NO_LABELS, labels(3, flood=5), recent).accepted


def test_a_refresh_without_labels_passes():
    assert tried(baseline(), NO_LABELS, NO_LABELS, connections(6, **CALM)).accepted


def test_flipped_labels_cannot_undo_a_few_earlier_ones():
    earlier, recent = labels(3, scan=3), connections(6, **CALM, scan=200)
    judgement = tried(train(pipeline(), earlier, recent, baseline(), 2), earlier, labels(4, "normal", scan=100), recent)
    assert not judgement.accepted
    assert judgement.figures["silenced"]["harm"] > 100


def test_a_candidate_that_floods_unlabelled_traffic_is_refused():
    recent = connections(6, **CALM)
    flooding = train(pipeline(), NO_LABELS, connections(7, backup=200), None, 2)
    judgement = judge(pipeline(), baseline(), flooding, NO_LABELS, recent)
    assert not judgement.accepted
    assert "unlike any new label" in judgement.reason


def test_calling_all_kinds_of_traffic_an_attack_is_refused_on_the_first_day():
    def varied(seed, size):
        batch = connections(seed, web=size)
        return replace(batch, numbers=np.random.default_rng(seed).choice([0, 1e6], batch.numbers.shape))

    recent = varied(1, 1000)
    new = replace(labels(2, "dos", web=300), batch=varied(2, 300))
    judgement = tried(train(pipeline(), NO_LABELS, recent, None, 1), NO_LABELS, new, recent)
    assert not judgement.accepted
    assert "kinds" in judgement.reason
