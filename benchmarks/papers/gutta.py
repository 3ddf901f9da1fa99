"""Gutta 2011, Tables 6.2 to 6.5: training time, and the confusion matrices on KDDTest+."""

import numpy as np
from sklearn.metrics import confusion_matrix

from benchmarks.papers.data import KDD, KDD_TEST, KDD_TRAIN, read, trained
from benchmarks.papers.results import percent, table, timed
from hullwatch.config.loading import load_pipeline
from hullwatch.learning.fitting.dataset import TrainingData
from hullwatch.learning.fitting.fit_view import train_view
from hullwatch.svm.full_svc import FullSVC

CLASSES = ["normal", "dos", "r2l", "u2r", "probe"]
# A point of the thesis's grid: σ = 0.5.
C, GAMMA = 32, 2
VOTE = ["fusion.rule=vote", "novelty.budget=0", f"train.C={C}", f"train.gamma={GAMMA}"]
METHODS = {
    "As printed": [*VOTE, "train.clustering=gibbs", "train.repair=false", "train.calibration=eliminated"],
    "With repair": VOTE,
    "Defaults": [],
}
# Each sensor's five SVMs together.
PUBLISHED_MINUTES = {"All rows": [414, 404, 373], "As printed": [250, 223, 197]}
NORMAL_ROW = [9430, 88, 41, 26, 126]
# For each table: our method, whether new attack types count, and the published matrix.
TABLES = {
    "Table 6.3, elimination, old attacks": ("As printed", False, [
        NORMAL_ROW, [119, 5441, 22, 19, 140], [852, 147, 796, 15, 389], [8, 3, 2, 19, 5], [106, 19, 27, 12, 942],
    ]),
    "Table 6.4, all rows, old attacks": ("With repair", False, [
        [9412, 112, 29, 23, 135], [167, 5341, 45, 34, 154], [1293, 96, 551, 17, 242], [12, 6, 3, 10, 6],
        [165, 55, 41, 12, 833],
    ]),
    "Table 6.5, elimination, old and new attacks": ("As printed", True, [
        NORMAL_ROW, [369, 6654, 60, 34, 341], [1022, 287, 801, 25, 419], [248, 77, 14, 24, 37],
        [318, 121, 43, 27, 1912],
    ]),
}  # fmt: skip


def timed_by_sensor(pipeline, model, examples):
    """Each sensor's CPU seconds. A model's views train side by side, so each is trained again alone."""
    data = TrainingData.of(examples, examples.batch.take(slice(0)), model.encoder, balance=False)
    return [
        timed(train_view, pipeline.train, data, sensor, *model.reference.parameters[sensor], None)[1]
        for sensor in pipeline.sensors
    ]


def timed_on_all_rows(model, examples):
    """The seconds that `SVC` takes for each sensor, on as many rows as the model was trained on."""
    examples = examples.take(slice(len(examples) - model.summary["scores"]["held_out"]))
    X, svc = model.encoder(examples.batch), FullSVC(C=C, gamma=GAMMA)
    return [timed(svc.fit, X[:, model.views[sensor].columns], examples.classes)[1] for sensor in KDD.sensors]


def time_table(seconds):
    rows = []
    for unit, times in (("published, minutes", PUBLISHED_MINUTES), ("ours, seconds", seconds)):
        for name in times:
            cells = (f"{round(value, 1):g}" for value in (*times[name], sum(times[name])))
            rows.append([f"{name}, {unit}", *cells, f"{sum(times['All rows']) / sum(times[name]):.1f}"])
    table("Table 6.2, training time:", ["", *KDD.sensors, "Total", "Speed-up"], rows)


def matrix_table(caption, matrices):
    """Each cell holds the published count, then ours."""
    stack = np.stack(matrices, axis=-1)
    rows = [
        [name, *(" / ".join(map(str, cell)) for cell in stack[k]), percent(*stack[k, k] / stack[k].sum(axis=0))]
        for k, name in enumerate(CLASSES)
    ]
    rows.append(["all", *[""] * len(CLASSES), percent(*stack.trace() / stack.sum(axis=(0, 1)))])
    table(caption, ["Truth", *CLASSES, "Right, %"], rows)


def main():
    (examples, seen), (test, labels) = read(KDD, KDD_TRAIN), read(KDD, KDD_TEST)
    given, seconds = {}, {}
    for name, settings in METHODS.items():
        pipeline = load_pipeline("nsl-kdd", settings)
        model = trained(pipeline, examples)
        given[name] = model.classify(test.batch).closest_classes
        if name != "Defaults":
            seconds[name] = timed_by_sensor(pipeline, model, examples)
    time_table({"All rows": timed_on_all_rows(model, examples)} | seconds)
    old = np.isin(labels, list(set(seen)))
    for caption, (method, new_too, published) in TABLES.items():
        rows = old | new_too
        ours = [
            confusion_matrix(test.classes[rows], given[name][rows], labels=CLASSES) for name in (method, "Defaults")
        ]
        matrix_table(f"{caption}. Published / ours {method.lower()} / our defaults:", [published, *ours])


if __name__ == "__main__":
    main()
