"""KDD files as the trainer sees them: read, encoded and split by sensor."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from benchmarks import DATA
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.formats.files.file_reader import read_files
from hullwatch.model.encoder import Encoder

PIPELINE = load_pipeline("nsl-kdd")
TRAIN, TEST = DATA / "nsl-kdd" / "KDDTrain+.txt.gz", DATA / "nsl-kdd" / "KDDTest+.txt.gz"
KDD99 = DATA / "kdd99" / "kddcup.data_10_percent.gz"
C, GAMMA = 32, 2


@dataclass(frozen=True)
class Encoded:
    encoding: Encoder
    sensors: dict[str, np.ndarray]
    codes: np.ndarray

    def __getitem__(self, rows):
        return Encoded(self.encoding, {name: X[rows] for name, X in self.sensors.items()}, self.codes[rows])

    def __add__(self, other):
        sensors = {name: np.vstack([X, other.sensors[name]]) for name, X in self.sensors.items()}
        return Encoded(self.encoding, sensors, np.concatenate([self.codes, other.codes]))


def encoded(path, encoding=None, rows=None):
    """The first rows of a file, in the encoding given or else in their own."""
    chunks = [decoded for _, decoded in read_files(PIPELINE, [str(path)])]
    batch = Batch.concatenate([chunk.batch for chunk in chunks]).take(slice(rows))
    labels = list(chain.from_iterable(chunk.labels for chunk in chunks))[:rows]
    codes = {label: list(PIPELINE.classes).index(PIPELINE.class_of(label)) for label in set(labels)}
    features = tuple(range(len(PIPELINE.numbers + PIPELINE.categories)))
    encoding = encoding or Encoder.fit(PIPELINE.sensors, batch, features)
    X = encoding(batch)
    sensors = {name: X.take(encoding.columns(index), axis=1) for index, name in enumerate(PIPELINE.sensors)}
    return Encoded(encoding, sensors, np.array([codes[label] for label in labels]))
