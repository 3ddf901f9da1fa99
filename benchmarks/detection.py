"""What the detector catches: `python -m benchmarks.detection [static] [stream] [left-out] [incidents] [speed]`."""

import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import DATA
from benchmarks.detection_peers import Boosting, Forest, streamed
from benchmarks.papers.data import KDD, KDD_TEST, KDD_TRAIN, TWENTY_PERCENT, read, trained
from benchmarks.papers.results import percent, table
from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import NORMAL, normalize_label
from hullwatch.data.examples import Examples
from hullwatch.demo.simulator import ATTACKS, Simulator
from hullwatch.engine import Engine
from hullwatch.formats.decoders import decoder_for
from hullwatch.incidents.incident import MEDIUM
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting.feature_selection import allowed
from hullwatch.learning.fitting.fit import train
from hullwatch.learning.gate import judge
from hullwatch.learning.gate_checks import Trial
from hullwatch.model.encoder import Encoder
from hullwatch.model.geometry import centres, nearest
from hullwatch.offline.evaluation import evaluate, evaluate_stream
from hullwatch.store.state import State
from tests.rig import hullwatch

VOTE, NO_NOVELTY = "fusion.rule=vote", "novelty.budget=0"
VARIANTS = {
    "Hullwatch, defaults": [],
    "novelty.budget = 0.005": ["novelty.budget=0.005"],
    "novelty.budget = 0.02": ["novelty.budget=0.02"],
    "novelty.budget = 0": [NO_NOVELTY],
    "The vote": [VOTE],
    "The vote, novelty.budget = 0 (the thesis)": [VOTE, NO_NOVELTY],
}
STREAMS = {"All labels": (1, "random"), "5% at random": (0.05, "random"), "1% asked for": (0.01, "asked")}
EVERY, FOLDS, CLUSTERS = 2000, 4, 48
ZEEK_BUDGETS = (0.001, 0.003, 0.01)


@cache
def kdd():
    """The training examples, their labels' spellings, the test examples and their labels."""
    (examples, labels), test = read(KDD, KDD_TRAIN), read(KDD, KDD_TEST)
    return examples, set(map(normalize_label, set(labels))), *test


@cache
def kdd_model():
    return trained(KDD, kdd()[0])


@cache
def peers():
    return Boosting(kdd()[0].take(slice(TWENTY_PERCENT))), Forest(kdd()[0].take(slice(TWENTY_PERCENT)))


def rates(given, truth, unseen):
    alerts, attacks = given != NORMAL, truth != NORMAL
    return [percent(np.mean(flags)) for flags in (given == truth, alerts == attacks, alerts[~attacks], alerts[unseen])]


def static():
    (examples, seen, test, labels), rows = kdd(), []
    for title, settings in VARIANTS.items():
        pipeline = load_pipeline("nsl-kdd", settings)
        evaluation = evaluate(pipeline, kdd_model().with_settings(pipeline), test.batch, labels, seen)
        rows.append([title, *rates(evaluation.verdicts.closest_classes, test.classes, evaluation.unseen)])
    for peer in (Boosting(examples), peers()[1]):
        rows.append([peer.title, *rates(peer.classify(test.batch), test.classes, evaluation.unseen)])
    header = ["Model", "Five classes", "Attack or not", "False alarms", "New attacks flagged"]
    table("KDDTest+ with no new labels, in %:", header, rows)
    verdicts = kdd_model().classify(test.batch)
    right, groups = verdicts.closest_classes == test.classes, {"Novel": verdicts.novel, "Others": ~verdicts.novel}
    rows = [
        [title, f"{own.sum():,}", percent(verdicts.confidence[own].mean()), percent(right[own].mean())]
        for title, own in groups.items()
    ]
    table("Confidence against the share that is right, in %:", ["Verdicts", "Count", "Mean confidence", "Right"], rows)


def stream():
    (_, seen, test, labels), rows = kdd(), []
    folder = TemporaryDirectory()
    hullwatch("train", "nsl-kdd", DATA / KDD_TRAIN, "--state", folder.name)
    for title, (fraction, choose) in STREAMS.items():
        options = {"fraction": fraction, "every": EVERY, "choose": choose}
        with State(Path(folder.name), KDD) as state:
            figures = evaluate_stream(KDD, state, test.batch, labels, seen, **options).figures()
        ours = percent(figures["accuracy"]), percent(figures["false_alarm_rate"]), figures["refusals"]
        rows.append([title, *ours, *(percent(streamed(peer, test, fraction, EVERY)) for peer in peers())])
    header = ["Labels", "Five classes", "False alarms", "Refusals", *(peer.title for peer in peers())]
    table(f"KDDTest+ as a stream, learning after every {EVERY:,} records, in %:", header, rows)


def left_out():
    """Train on the first rows of KDDTrain+ without some attack types and some clusters of normal traffic.

    Every type and every cluster counts the same in the means.
    """
    examples, labels = read(KDD, KDD_TRAIN)
    first, counts = np.arange(len(examples)) < TWENTY_PERCENT, np.unique(labels, return_counts=True)
    kinds = [label for label, count in zip(*counts, strict=True) if count >= 7 and KDD.class_of(label) != NORMAL]
    kinds.sort(key=KDD.class_of)
    X, normal = Encoder.fit(KDD.sensors, examples.batch, allowed(KDD))(examples.batch), examples.classes == NORMAL
    clusters = np.where(normal, nearest(X, centres(X[normal & first], CLUSTERS, np.random.default_rng(0)))[0], -1)
    found = {title: [[], [], [], [], []] for title in VARIANTS}
    for fold in range(FOLDS):
        absent = np.isin(labels, kinds[fold::FOLDS]) | (normal & (clusters % FOLDS == fold))
        model, known = (
            trained(KDD, examples.take(first & ~absent)),
            examples.take(np.flatnonzero(~first & ~absent)[::5]),
        )
        for title, (right, false_alarms, strangers, flagged, named) in found.items():
            variant = model.with_settings(load_pipeline("nsl-kdd", VARIANTS[title]))
            given = variant.classify(known.batch).closest_classes
            right.append(np.mean(given == known.classes))
            false_alarms.append(np.mean(given[known.classes == NORMAL] != NORMAL))
            for cluster in range(fold, clusters.max() + 1, FOLDS):
                rows = np.flatnonzero(clusters == cluster)[:1000]
                strangers.append(variant.classify(examples.batch.take(rows)).alerts.mean())
            for kind in kinds[fold::FOLDS]:
                given = variant.classify(examples.batch.take(np.flatnonzero(labels == kind)[:1000])).closest_classes
                flagged.append(np.mean(given != NORMAL))
                named.append(np.mean(given == KDD.class_of(kind)))
    header = ["Model", "Known types right", "False alarms", "Left-out normal flagged"]
    header += ["Left-out attacks flagged", "And with the right class"]
    rows = [[title, *(percent(np.mean(shares)) for shares in columns)] for title, columns in found.items()]
    table(f"KDDTrain+ with {len(kinds)} attack types left out in turn, in %:", header, rows)


def incidents():
    """A baseline from benign connections alone, and the incidents of medium severity or more on later ones."""
    zeek, simulator = load_pipeline("zeek"), Simulator(0)
    decoder, nothing = decoder_for(zeek, "records"), Examples.take(read(zeek, "zeek/zat.conn.log")[0], slice(0))

    def simulated(count, attacks=None):
        messages, _, labels = simulator.take(count, attacks)
        return decoder.decode(messages, [None] * count).batch, np.array(labels)

    iot = read(zeek, "zeek/iot23-34-1.conn.log.labeled.gz")[0]
    benign, attack = iot.batch.take(iot.classes == NORMAL), iot.batch.take(iot.classes != NORMAL)
    learned, later = simulated(5000)[0], simulated(100_000)[0]
    bursts = [(name, *simulated(3000, {name: 0.05})) for name in ATTACKS]
    sources = {
        "IoT-23 34-1, alternate benign rows": (benign.take(np.s_[::2]), benign.take(np.s_[1::2]), [attack]),
        "IoT-23 34-1, benign rows in time order": (benign.take(np.s_[:1000]), benign.take(np.s_[1000:]), [attack]),
        "Simulated office": (learned, later, [batch.take(labels == name) for name, batch, labels in bursts]),
    }
    rows = []
    for title, (sample, calm, attacks) in sources.items():
        baseline = train(zeek, nothing, BaselineSample.of(sample), None, 1)
        for budget in ZEEK_BUDGETS:
            model = replace(baseline, budget=budget)
            alerts = calm.take(model.classify(calm).alerts)
            (engine := Engine(zeek, model)).process(calm, 0.0)
            opened = sum(update.incident.severity >= MEDIUM for update in engine.updates())
            caught = percent(*(model.classify(batch).alerts.mean() for batch in attacks))
            per = (f"{count / len(calm) * 1e5:,.0f}" for count in (len(alerts), opened))
            rows.append([title, f"{len(calm):,}", budget, *per, caught])
    header = ["Data", "Benign connections", "Budget", "Alerts", "Incidents", "Attacks flagged, %"]
    table(f"For each 100,000 benign connections. The simulated attacks are {', '.join(ATTACKS)}:", header, rows)


def seconds(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


@threadpool_limits.wrap(limits=1)
def speed():
    """With one BLAS thread, as in the daemon. The trainer runs threads of its own."""
    examples = kdd()[0]
    earlier, fresh = examples.take(slice(-1000)), examples.take(slice(-1000, None))
    taught = Examples.concatenate([earlier, replace(fresh, live=~fresh.live, new=~fresh.new)])
    recent, batch = examples.batch.take(slice(5000)), examples.batch.take(slice(60_000))
    model, first = seconds(trained, KDD, earlier)
    candidate, again = seconds(train, KDD, taught, BaselineSample.empty(KDD), model, 2)
    gate = seconds(judge, Trial(model, candidate, taught, BaselineSample.empty(KDD), recent))[1]
    bulk = min(seconds(candidate.classify, batch)[1] for _ in range(3))
    small = np.median([seconds(candidate.classify, batch.take(slice(n, n + 50)))[1] for n in range(0, 10_000, 50)])
    rows = [
        ["First training, with model selection", f"{first:.0f} s"],
        ["Retraining after 1,000 new labels, and the gate", f"{again:.1f} s + {gate:.1f} s"],
        ["Classifying in bulk, one core", f"{len(batch) / bulk:,.0f} connections/s"],
        ["Classifying a batch of 50, one core", f"{small * 1000:.1f} ms"],
    ]
    table("KDDTrain+, default settings:", ["Work", "Time"], rows)


if __name__ == "__main__":
    parts = {"static": static, "stream": stream, "left-out": left_out, "incidents": incidents, "speed": speed}
    for name in sys.argv[1:] or parts:
        parts[name]()
