"""Say in plain words which sensor and which features drove an alert."""

import numpy as np

from hullwatch.arrays import Floats, Ints
from hullwatch.detect.encoding import UNSET, has_features
from hullwatch.detect.geometry import nearest
from hullwatch.detect.model import Model
from hullwatch.detect.verdicts import Verdicts
from hullwatch.pipeline.settings import UNKNOWN
from hullwatch.records.batch import Batch

FEATURES = 3
MINOR = 0.1
"""A feature with less than this share of the leading one's blame goes unmentioned."""
MAX_TEXT = 40


def reasons(model: Model, batch: Batch, verdicts: Verdicts) -> list[str]:
    """Contrast each connection with the nearest normal traffic."""
    encoding, centres = model.encoding, model.atlas.normal.centres
    X = encoding(batch)
    normal = nearest(X, centres)[0]
    blame = _blame(model, X, centres[normal], verdicts)
    blame *= batch.reported[:, encoding.owners] & has_features(batch)[:, None]
    sensors = _drivers(blame @ (encoding.owners[:, None] == np.arange(len(encoding.sensors))), batch, verdicts)
    blame *= encoding.owners == sensors[:, None]
    leading = np.argsort(-blame, axis=1)[:, :FEATURES]
    shares = np.take_along_axis(blame, leading, axis=1)
    leading[shares <= MINOR * shares[:, :1]] = -1
    names, usual = list(encoding.sensors), _usual(model, normal, leading)
    values = np.take_along_axis(np.hstack([batch.numbers.astype(object), batch.categories]), leading, axis=1)
    features = encoding.names.tolist()
    said = []
    for opening, sensor, *row in zip(_openings(verdicts), sensors.tolist(), leading.tolist(), values.tolist(), usual):
        parts = [f"{features[f]} is {_plain(value)} (normally {typical})" for f, value, typical in zip(*row) if f >= 0]
        said.append(f"{opening} to the {names[sensor]} sensor{': ' * bool(parts)}{', '.join(parts)}.")
    return said


def _blame(model: Model, X: Floats, normal: Floats, verdicts: Verdicts) -> Floats:
    """How much farther each feature puts a row from normal traffic than from the attacks of its class."""
    atlas, by_column = model.atlas, (X - normal) ** 2
    for code, name in enumerate(model.classes[1:], start=1):
        rows, attacks = (
            (verdicts.classes == name) & ~verdicts.novel,
            atlas.attacks[atlas.attack_classes == code],
        )
        if rows.any() and len(attacks):
            offsets = X[rows] - attacks[nearest(X[rows], attacks)[0]]
            by_column[rows] = np.maximum(by_column[rows] - offsets**2, by_column[rows] * MINOR)
    return by_column @ (model.encoding.features[:, None] == np.arange(len(model.encoding.names))).astype(np.float32)


def _drivers(blame: Floats, batch: Batch, verdicts: Verdicts) -> Ints:
    """The most blamed sensor, among those that decided for the verdict's class if any did."""
    agrees = verdicts.sensor_classes == verdicts.classes[:, None]
    sureness = np.where(agrees, verdicts.sensor_confidence, 1 - verdicts.sensor_confidence)
    return np.asarray(np.lexsort((sureness, blame, agrees & (blame > 0), batch.reported), axis=1)[:, -1])


def _openings(verdicts: Verdicts) -> list[str]:
    return [
        f"Resembles a connection just labelled {name}. Stands out"
        if corrected
        else "Unlike normal traffic"
        if name == UNKNOWN
        else f"Nearest to {name}, and unlike normal traffic"
        if novel
        else f"Looks like {name}"
        for name, novel, corrected in zip(verdicts.classes, verdicts.novel.tolist(), verdicts.correction.tolist())
    ]


def _usual(model: Model, centres: Ints, features: Ints) -> list[list[str]]:
    """What the given normal centres hold in the given features. Each pair is worded once."""
    encoding, normal = model.encoding, model.atlas.normal.centres
    pairs, places = np.unique(centres[:, None] * len(encoding.names) + features.clip(0), return_inverse=True)
    words = []
    for centre, feature in zip(*np.divmod(pairs, len(encoding.names))):
        columns = np.flatnonzero(encoding.features == feature)
        if not len(columns):
            words.append("")
        elif (column := columns[normal[centre, columns].argmax()]) >= len(encoding.low):
            words.append(_plain(encoding.levels[column - len(encoding.low)][1]))
        elif normal[centre, column] < UNSET / 2:
            words.append("unset")
        else:
            words.append(_plain(float(f"{round(encoding.original(normal[centre, None])[0, column], 3):.2g}")))
    return np.array(words, object)[places].reshape(features.shape).tolist()


def _plain(value: float | str) -> str:
    """
    >>> [_plain(value) for value in (1234567.0, 0.03125, float("nan"), "http", "")]
    ['1,234,567', '0.0312', 'unset', 'http', 'unset']
    """
    if isinstance(value, str):
        return value[:MAX_TEXT] or "unset"
    if value != value:
        return "unset"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0:.3g}"
