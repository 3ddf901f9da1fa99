"""The gate on a model from labelled files. `test_learner.py` has it on a baseline."""

import json

import pytest

from hullwatch.data.examples import Examples
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting.dataset import canonical
from hullwatch.learning.gate import judge
from hullwatch.learning.gate_checks import Trial
from tests.traffic import (
    FILE,
    KNOWN,
    NO_TRAFFIC,
    after,
    connections,
    labels,
    pipeline,
    train,
    trained,
)

RECENT = connections(5, **KNOWN)


def tried(current, earlier, new, recent=RECENT):
    examples = after(earlier, new)
    candidate = train(pipeline(), examples, NO_TRAFFIC, current, 9)
    return judge(Trial(current, candidate, canonical(examples, 10**6), BaselineSample.of(NO_TRAFFIC), recent))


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
    current = train(pipeline(), earlier, NO_TRAFFIC, trained(), 2)
    new = Examples.concatenate([twins(5, 30, 5), labels(7, **KNOWN)])
    judgement = tried(current, earlier, new)
    assert set(current.classify(twins(9, 1, 1).batch).classes) == {"login"}
    assert judgement.accepted, judgement.reason
