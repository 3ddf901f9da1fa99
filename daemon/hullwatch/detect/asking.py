"""Choose the connections whose labels would teach the model most."""

import numpy as np

from hullwatch.arrays import Ints
from hullwatch.detect.geometry import nearest, spread_out
from hullwatch.detect.model import Model
from hullwatch.records.batch import Batch


def choose(model: Model, batch: Batch, count: int) -> Ints:
    X, landmarks = model.encoding(batch), model.atlas
    return spread_out(X, nearest(X, np.vstack([landmarks.normal.centres, landmarks.attacks]))[1], count)
