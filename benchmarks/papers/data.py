"""The data sets, read by the product's readers."""

import numpy as np
from sklearn.preprocessing import OrdinalEncoder

from benchmarks import DATA
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.formats.files.file_reader import read_files
from hullwatch.learning.baseline import BaselineSample
from hullwatch.learning.fitting.fit import train

KDD = load_pipeline("nsl-kdd")
KDD_99, KDD_TRAIN, KDD_TEST = "kdd99/kddcup.data_10_percent.gz", "nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd/KDDTest+.txt.gz"
TWENTY_PERCENT = 25_192


def read(pipeline, *names):
    """The files as examples, and their labels as spelt."""
    chunks = [decoded for _, decoded in read_files(pipeline, [str(DATA / name) for name in names])]
    labels = np.concatenate([chunk.labels for chunk in chunks])
    class_of = {label: pipeline.class_of(label) for label in set(labels)}
    classes, never = np.array([class_of[label] for label in labels], object), np.zeros(len(labels), bool)
    return Examples(Batch.concatenate([chunk.batch for chunk in chunks]), classes, never, never), labels


def trained(pipeline, examples):
    return train(pipeline, examples, BaselineSample.empty(pipeline), None, 1)


def numbered(batch):
    """The 41 KDD features as three of the papers have them: each category is a number, not one-hot."""
    return np.hstack([batch.numbers, OrdinalEncoder().fit_transform(batch.categories.text()) + 1])
