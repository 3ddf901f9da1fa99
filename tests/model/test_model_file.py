import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.errors import HullwatchError
from hullwatch.model.model_file import FORMAT, MARK, dump, load
from hullwatch.model.serialization import pack
from tests.traffic import NO_TRAFFIC, SENSORS, pipeline, traffic, train, trained

ROWS = 8


@settings(max_examples=25)
@given(
    numbers=arrays(float, (ROWS, 5), elements=st.floats(allow_infinity=False)),
    services=arrays(object, (ROWS, 1), elements=st.text(max_size=4)),
    reported=arrays(bool, (ROWS, 3)),
    classes=arrays(object, ROWS - 1, elements=st.sampled_from(["normal", "dos", "späh/../x"])),
)
def test_any_model_decides_the_same_after_saving_and_loading(numbers, services, reported, classes):
    examples = traffic(0, web=ROWS)
    reported[:, 0] |= ~reported.any(axis=1)
    batch = Batch(examples.batch.ids, numbers, Categorical.of(services), reported, examples.batch.flows)
    model = train(pipeline(), replace(examples, batch=batch, classes=np.append(classes, "normal")), NO_TRAFFIC, None, 3)
    loaded = load(dump(model), pipeline())
    before, after = model.classify(batch), loaded.classify(batch)
    assert all(np.array_equal(getattr(before, field.name), getattr(after, field.name)) for field in fields(before))
    assert ((after.confidence > 0) & (after.confidence <= 1)).all()
    assert loaded.summary == model.summary


@settings(max_examples=60)
@given(place=st.integers(0, 50) | st.integers(0, 10**6), change=st.integers(1, 255), cut=st.booleans())
def test_any_damage_is_noticed(place, change, cut):
    data = bytearray(dump(trained()))
    place %= len(data)
    data[place] ^= change
    with pytest.raises(HullwatchError, match="model file"):
        load(bytes(data[:place] if cut else data), pipeline())


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(HullwatchError, match="Upgrade"):
        load(pack(trained(), MARK, FORMAT + 1), pipeline())


def test_a_sound_file_of_another_shape_is_refused():
    with pytest.raises(HullwatchError, match="damaged"):
        load(pack({"version": "one"}, MARK, FORMAT), pipeline())


def test_a_model_for_other_features_names_one():
    with pytest.raises(HullwatchError, match="'attempts' of the sensor 'login'"):
        load(dump(trained()), pipeline(sensors=SENSORS | {"login": {"numbers": ["attempts"]}}))


def test_loading_applies_the_pipelines_rule_and_budget():
    model = load(dump(trained()), pipeline(fusion={"rule": "vote"}, novelty={"budget": 0.3}))
    assert (model.rule, model.budget) == ("vote", 0.3)


def test_a_scorer_imports_no_training_library():
    modules = ", ".join(f"hullwatch.model.{name}" for name in ("model_file", "overrides", "explanations"))
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "cvxpy", "numba", "river"} & set(loaded)
