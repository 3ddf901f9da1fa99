"""Made-up connections of a few kinds, seen by three sensors."""

from dataclasses import replace
from functools import cache
from itertools import count

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.examples import Examples
from hullwatch.data.flows import Flows
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting import fit

SENSORS = {
    "wire": {"numbers": ["sent", "received"], "categories": ["service"]},
    "login": {"numbers": ["failures"]},
    "window": {"numbers": ["count", "ports"]},
}
# Each kind's class, service, and typical sent, received, failures, count and ports.
KINDS = {
    "web": ("normal", "http", [400, 20_000, 0, 5, 1]),
    "dns": ("normal", "dns", [40, 120, 0, 10, 1]),
    "shell": ("normal", "ssh", [3000, 5000, 0, 1, 1]),
    "backup": ("normal", "rsync", [9e6, 300, 0, 1, 1]),
    "flood": ("dos", "http", [0, 0, 0, 900, 1]),
    "scan": ("probe", "other", [0, 0, 0, 80, 70]),
    "guess": ("login", "ssh", [900, 1200, 6, 30, 1]),
    "leak": ("leak", "dns", [60_000, 120, 0, 10, 1]),
}
CALM = {"web": 500, "dns": 300, "shell": 200}
KNOWN = CALM | {"flood": 300, "scan": 200}


def pipeline(**tables):
    tables["train"] = {"C": 32.0, "gamma": 1.0} | tables.get("train", {})
    return msgspec.convert({"name": "test", "sensors": SENSORS} | tables, Pipeline)


def traffic(seed, **counts):
    """Examples as read from a file. Different seeds give different ids."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation([kind for kind, size in counts.items() for _ in range(size)]).tolist()
    typical = np.array([KINDS[kind][2] for kind in kinds], float).reshape(-1, 5)
    batch = Batch(
        id_column([f"{kind}-{seed}-{number}" for kind, number in zip(kinds, count())]),
        (typical * rng.lognormal(0, 0.25, typical.shape)).round(),
        Categorical.of([KINDS[kind][1] for kind in kinds])[:, None],
        np.ones((len(kinds), len(SENSORS)), bool),
        Flows.of(len(kinds)),
    )
    classes = strings([KINDS[kind][0] for kind in kinds])
    return Examples(batch, classes, np.zeros(len(kinds), bool), np.ones(len(kinds), bool))


def connections(seed, **counts):
    return traffic(seed, **counts).batch


def labels(seed, called=None, **counts):
    """Live labels, all of one class if `called` names it."""
    examples = traffic(seed, **counts)
    return replace(
        examples, live=examples.new, classes=np.full(len(examples), called, object) if called else examples.classes
    )


def after(earlier, new):
    return Examples.concatenate([replace(earlier, new=np.zeros(len(earlier), bool)), new])


def without(batch, *sensors):
    """The batch as it is when these sensors do not report."""
    numbers, categories, reported = batch.numbers.copy(), batch.categories.text(), batch.reported.copy()
    for sensor in sensors:
        own_numbers, own_categories = pipeline().spans[sensor]
        numbers[:, own_numbers], categories[:, own_categories] = np.nan, ""
        reported[:, list(SENSORS).index(sensor)] = False
    return Batch(batch.ids, numbers, Categorical.of(categories), reported, batch.flows)


def share(model, class_, seed=99, **counts):
    """How much of some fresh traffic the model gives this class."""
    return np.mean(model.classify(connections(seed, **counts)).classes == class_)


def train(settings, examples, presumed, previous, version):
    return fit.train(settings, examples, BaselineSample.of(presumed), previous, version)


NO_TRAFFIC, NO_LABELS, FILE = connections(0), traffic(0), traffic(1, **KNOWN)


@cache
def trained():
    return train(pipeline(), FILE, NO_TRAFFIC, None, 1)


@cache
def baseline():
    return train(pipeline(), NO_LABELS, connections(2, **CALM), None, 1)
