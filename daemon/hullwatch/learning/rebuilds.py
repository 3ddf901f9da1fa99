"""Hold the encoding fixed from one training to the next, and say when it must be fitted anew."""

from dataclasses import replace

from msgspec import structs

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.learning.dataset import numbered
from hullwatch.learning.feature_selection import allowed, chosen_by_tree
from hullwatch.model.encoder import Encoder
from hullwatch.model.model import Model
from hullwatch.model.provenance import Build

GROWTH = 0.5
"""A rebuild is due once the labels since the last one reach this share of those that it had."""
MISFIT = 0.05
"""Or once this share of the rows no longer fits the encoding."""
SAMPLE = 5000


def continued(pipeline: Pipeline, rows: Examples, previous: Model) -> tuple[Encoder, Build] | None:
    """The previous encoding with any new categories appended, or None if it is time to rebuild."""
    build = previous.memory.build
    build = replace(build, labels_since=build.labels_since + int(rows.new.sum()))
    if structs.replace(build.settings, device=pipeline.train.device) != pipeline.train:
        return None
    if previous.encoding.gains_numbers(rows.batch):
        return None
    if build.labels_since >= GROWTH * build.labels:
        return None
    if pipeline.train.select_features and set(rows.classes) - set(previous.classes):
        return None
    encoding = previous.encoding.extended(rows.batch)
    return (encoding, build) if _misfit(encoding, rows.batch) <= build.misfit + MISFIT else None


def rebuilt(pipeline: Pipeline, rows: Examples, labels: int) -> tuple[Encoder, Build]:
    signed = pipeline.train.kernel != "chi2"
    encoding = Encoder.fit(pipeline.sensors, rows.batch, allowed(pipeline), signed=signed)
    if pipeline.train.select_features:
        kept = chosen_by_tree(encoding(rows.batch), numbered(rows)[1], encoding.features)
        encoding = Encoder.fit(pipeline.sensors, rows.batch, kept, signed=signed)
    return encoding, Build(pipeline.train, labels, _misfit(encoding, rows.batch))


def _misfit(encoding: Encoder, batch: Batch) -> float:
    return encoding.misfit(encoding(batch.take(slice(None, None, 1 + len(batch) // SAMPLE))))
