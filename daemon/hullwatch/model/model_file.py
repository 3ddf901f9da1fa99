"""A model as bytes, for a file or a topic."""

from dataclasses import replace

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.errors import HullwatchError
from hullwatch.model.model import Model
from hullwatch.model.serialization import pack, unpack

MARK, FORMAT = b"HULLMODL", 2


def dump(model: Model) -> bytes:
    return pack(model, MARK, FORMAT)


def load(data: bytes, pipeline: Pipeline) -> Model:
    """A pipeline may have gained numbers since. The model does not use them."""
    model = unpack(data, Model, MARK, FORMAT)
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


def _layout(sensors: dict[str, Sensor]) -> list[str]:
    return [
        f"the {kind} {feature!r} of the sensor {name!r}"
        for name, sensor in sensors.items()
        for kind, features in (("number", sensor.numbers), ("category", sensor.categories))
        for feature in features
    ]
