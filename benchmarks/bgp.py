"""The default bgp pipeline, trained on two worms and tested on the third and on later regular traffic.

With `--choose`, changes to its settings instead, each scored on one training worm after learning the other.
"""

import sys

import numpy as np

from benchmarks.papers.batta import REGULAR, SPLITS, accuracy_and_f, called_normal, minutes
from benchmarks.papers.data import trained
from benchmarks.papers.results import figure, percent, save, table
from hullwatch.config.loading import load_pipeline
from hullwatch.features.bgp_ratios import measured

BGP = load_pipeline("bgp")
CHANGES = [
    "", "train.C=0.001", "train.C=0.1", "train.C=1", "train.kernel=rbf train.gamma=1", "train.select_features=true",
    "train.balance=false", "novelty.budget=0.01",
]  # fmt: skip


def choose():
    worms, rows = {name: minutes(BGP, name) for name in ("Slammer", "Nimda", "Code_Red_I")}, []
    for change in CHANGES:
        models = {worm: trained(load_pipeline("bgp", change.split()), examples) for worm, examples in worms.items()}
        pairs = [((a, b), (b, a)) for a, b in SPLITS.values()]
        scores = [np.mean([accuracy_and_f(models[a], worms[b], True)[0] for a, b in both]) for both in pairs]
        rows.append([f"`{change}`" if change else "None", *map(percent, scores)])
    table(
        "Balanced accuracy, %:", ["Change", *(" and ".join(pair).replace("_", " ") for pair in SPLITS.values())], rows
    )


def measure():
    rows, panels = [], figure(5, nrows=len(SPLITS))
    counts = load_pipeline("bgp", [f"train.features={list(measured(BGP))}"])
    for (worm, others), axes in zip(SPLITS.items(), panels, strict=True):
        examples, test = minutes(BGP, *others), minutes(BGP, worm)
        for name, pipeline in (("Ratios (default)", BGP), ("The 37 raw features", counts)):
            model = trained(pipeline, examples)
            truth, alert = test.classes != "normal", model.classify(test.batch).alerts
            shares = [accuracy_and_f(model, test, True)[0], alert[truth].mean(), alert[~truth].mean()]
            shares += [called_normal(model, minutes(BGP, file)) for file in REGULAR]
            rows.append([worm.replace("_", " "), name, *map(percent, shares)])
            if pipeline is BGP:
                draw(axes, worm, test.batch.numbers[:, BGP.numbers.index("announcements_ratio_10m")], truth, alert)
    header = ["Test worm", "Model sees", "Balanced accuracy", "Recall", "False alarms", "RIPE normal", "BCNET normal"]
    table("In %:", header, rows)
    panels[0].legend(loc="upper right")
    panels[-1].set_xlabel("Hours")
    save(panels[0], "bgp")


def draw(axes, worm, ratios, truth, alert):
    hours = np.arange(len(ratios)) / 60
    axes.axvspan(*hours[truth][[0, -1]], color="0.85", label="Worm, as published")
    axes.plot(hours, ratios, linewidth=0.5)
    axes.plot(hours[alert], ratios[alert], ".", color="tab:red", markersize=2, label="Alert")
    axes.set(title=worm.replace("_", " "), ylabel="Announcements, × usual")


if __name__ == "__main__":
    choose() if "--choose" in sys.argv else measure()
