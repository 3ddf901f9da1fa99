"""Place the landmarks that novelty, reasons and asking measure from."""

import numpy as np

from hullwatch.detect.encoding import Encoding
from hullwatch.detect.geometry import centres, nearest, spread_out
from hullwatch.detect.lesson import Lesson
from hullwatch.detect.novelty import Landmarks
from hullwatch.detect.views import JOINT


def survey(lesson: Lesson, encoding: Encoding) -> dict[str, Landmarks]:
    rng = np.random.default_rng(0)
    normal = lesson.codes == 0
    held = normal & (lesson.held | (~lesson.live & (lesson.lots < 0.2)))
    sample = lambda rows, size: np.flatnonzero(rows)[np.argsort(lesson.lots[rows])[:size]]
    points = centres(lesson.X[sample(normal & ~held, 15000)], 512, rng)
    taught = lesson.X[normal & lesson.live & ~held][-5000:]
    points = np.vstack([points, taught[spread_out(taught, nearest(taught, points)[1], 256, 0.1)]])
    parts = [
        centres(lesson.X[sample(lesson.codes == code, 2000)], 32, rng) for code in range(1, lesson.codes.max() + 1)
    ]
    attacks = np.vstack([points[:0], *parts])
    codes = np.repeat(np.arange(1, len(parts) + 1), [len(part) for part in parts])
    views = {name: (encoding.columns(i), lesson.reported[:, i]) for i, name in enumerate(encoding.sensors)}
    views[JOINT] = np.arange(lesson.X.shape[1]), lesson.reported.all(axis=1)
    return {
        name: Landmarks(
            columns,
            points[:, columns],
            attacks[:, columns],
            codes,
            np.sort(nearest(lesson.X[sample(held & present, 10000)][:, columns], points[:, columns])[1]),
        )
        for name, (columns, present) in views.items()
    }
