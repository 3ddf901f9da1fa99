"""Say in plain words which sensor and which features drove an alert."""

from collections.abc import Iterator
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from hullwatch import text
from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.arrays import Floats, Ints, strings
from hullwatch.data.batch import Batch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.encoder import UNSET, has_features
from hullwatch.model.geometry import nearest
from hullwatch.model.model import Model
from hullwatch.model.novelty import NoveltyModel

FEATURES = 3
MINOR = 0.1
"""A feature with less than this share of the leading one's blame goes unmentioned."""
MAX_TEXT = 40
_WORDED: WeakKeyDictionary[NoveltyModel, dict[tuple[int, int], str]] = WeakKeyDictionary()


def reasons(model: Model, batch: Batch, verdicts: Verdicts) -> list[str]:
    """Contrast each connection with the nearest normal traffic."""
    encoder, centres = model.encoder, model.novelty.normal.centres
    X = model.encode(batch)
    normal = nearest(X, centres)[0]
    blame = _blame(model, X, centres[normal], verdicts)
    blame *= batch.reported[:, encoder.owners] & has_features(batch)[:, None]
    if batch.absent is not None:
        blame *= ~batch.absent
    sensors = _drivers(blame @ (encoder.owners[:, None] == np.arange(len(encoder.sensors))), batch, verdicts)
    blame *= encoder.owners == sensors[:, None]
    leading = np.argsort(-blame, axis=1)[:, :FEATURES]
    shares = np.take_along_axis(blame, leading, axis=1)
    leading[shares <= MINOR * shares[:, :1]] = -1
    details = _details(model, batch, normal, leading)
    openings = map(_opening, verdicts.closest_classes, verdicts.novel.tolist(), verdicts.correction.tolist())
    drivers = strings(list(encoder.sensors))[sensors]
    return [
        f"{opening} to the {sensor} sensor{': ' if detail else ''}{detail}."
        for opening, sensor, detail in zip(openings, drivers, details, strict=True)
    ]


def _blame(model: Model, X: Floats, normal: Floats, verdicts: Verdicts) -> Floats:
    """How much farther each feature puts a row from normal traffic than from the attacks of its class."""
    known, by_column = model.attacks, (X - normal) ** 2
    for name in model.classes[1:]:
        rows = (verdicts.classes == name) & ~verdicts.novel
        attacks = known.centres[known.classes == name]
        if rows.any() and len(attacks):
            offsets = X[rows] - attacks[nearest(X[rows], attacks)[0]]
            by_column[rows] = np.maximum(by_column[rows] - offsets**2, by_column[rows] * MINOR)
    return np.asarray(by_column @ np.eye(len(model.encoder.names), dtype=np.float32)[model.encoder.features])


def _drivers(blame: Floats, batch: Batch, verdicts: Verdicts) -> Ints:
    """The most blamed sensor, among those that decided for the verdict's class if any did."""
    agrees = verdicts.sensor_classes == verdicts.classes[:, None]
    sureness = np.where(agrees, verdicts.sensor_confidence, 1 - verdicts.sensor_confidence)
    return np.asarray(np.lexsort((sureness, blame, agrees & (blame > 0), batch.reported), axis=1)[:, -1])


def _opening(class_: str, novel: bool, correction: int) -> str:
    if correction:
        return f"Resembles a connection just labelled {class_}, and stands out"
    if class_ == UNKNOWN:
        return "Unlike normal traffic"
    return f"Nearest to {class_}, and unlike normal traffic" if novel else f"Looks like {class_}"


def _details(model: Model, batch: Batch, centres: Ints, features: Ints) -> Iterator[str]:
    """Each row's values of its features beside those of its normal centre. The feature -1 is none."""
    usual, count = _WORDED.setdefault(model.novelty, {}), batch.numbers.shape[1]

    @cache  # A flood repeats the same few.
    def phrase(feature: int, value: float | str, centre: int) -> str:
        if feature < 0:
            return ""
        if (centre, feature) not in usual:
            usual[centre, feature] = _held(model, centre, feature)
        return f"{model.encoder.names[feature]} is {_plain(value)} (normally {usual[centre, feature]})"

    rows, features = np.arange(len(batch)).repeat(width := features.shape[1]), features.ravel()
    values, is_number, is_text = np.zeros(len(rows), object), (features >= 0) & (features < count), features >= count
    values[is_number] = batch.numbers[rows[is_number], features[is_number]]
    values[is_text] = batch.categories[rows[is_text], features[is_text] - count].text()
    phrases = list(map(phrase, features.tolist(), values.tolist(), centres[rows].tolist()))
    return (", ".join(filter(None, phrases[first : first + width])) for first in range(0, len(phrases), width))


def _held(model: Model, centre: int, feature: int) -> str:
    encoder, point = model.encoder, model.novelty.normal.centres[centre]
    columns = np.flatnonzero(encoder.features == feature)
    if (column := columns[point[columns].argmax()]) >= len(encoder.low):
        return _plain(encoder.levels[column - len(encoder.low)][1])
    if point[column] < UNSET / 2:
        return "unset"
    return _plain(float(f"{round(encoder.original(point[None])[0, column], 3):.2g}"))


def _plain(value: float | str) -> str:
    return text.feature(value, MAX_TEXT, "unset")
