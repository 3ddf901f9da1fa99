"""A model as bytes, for a file or a topic."""

from dataclasses import replace
from typing import Any

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.arrays import id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.errors import HullwatchError
from hullwatch.model.model import Model
from hullwatch.model.serialization import pack, unpack

MARK, FORMAT = b"HULLMODL", 2


def dump(model: Model) -> bytes:
    return pack(model, MARK, FORMAT)


def load(data: bytes, pipeline: Pipeline) -> Model:
    """A pipeline may have gained numbers since. The model does not use them."""
    model = unpack(data, Model, MARK, FORMAT, {1: _from_format_1})
    trained, wanted = _layout(model.encoder.sensors), _layout(pipeline.sensors)
    if trained != wanted:
        if not pipeline.extends(model.encoder.sensors):
            differing = sorted(set(trained) ^ set(wanted))
            cause = f"other features, such as {differing[0]}" if differing else "these features in another order"
            raise HullwatchError(f"The model was trained on {cause}. Use its own pipeline, or another state folder.")
        kept = map((pipeline.numbers + pipeline.categories).index, model.encoder.names[list(model.encoder.kept)])
        model = replace(
            model, encoder=replace(model.encoder, sensors=pipeline.sensors, kept=tuple(kept)), reference=None
        )
    return model.with_settings(pipeline)


def presumed_rows(data: bytes) -> Batch:
    """The baseline that a model of format 1 carries."""
    rows = unpack(data, dict, MARK, 1)["memory"]["presumed"]["sample"]
    ids, categories = id_column(rows["ids"]), Categorical.of(rows["categories"])
    return Batch(ids, rows["numbers"], categories, rows["reported"], Flows.of(len(ids), rows["context"]))


def _layout(sensors: dict[str, Sensor]) -> list[str]:
    return [
        f"the {kind} {feature!r} of the sensor {name!r}"
        for name, sensor in sensors.items()
        for kind, features in (("number", sensor.numbers), ("category", sensor.categories))
        for feature in features
    ]


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 left its constants to the code. They are given here, so that a new default changes no old model."""
    old = fields["atlas"]
    normal = old["normal"] | {"floor": 3e-3, "freedom": 24.0, "power": 0.75}
    scores = {
        view: {"columns": each["columns"], "scores": each["surprises"], "leeway": 9.0}
        for view, each in old["usual"].items()
    }
    classes = strings(fields["classes"])[old["attack_classes"]]
    attacks = {"centres": old["attacks"], "classes": classes, "radii": np.full(len(classes), np.inf)}
    return fields | {
        "encoder": fields["encoding"] | {"hot": 0.5**0.5, "farthest": 8.0},
        "novelty": {"normal": normal, "distributions": scores},
        "attacks": attacks | {"reach": old["reach"]},
        "reference": None,
        "novel_confidence": (0.25, 0.5),
    }
