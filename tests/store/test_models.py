import pytest

from hullwatch.errors import HullwatchError
from hullwatch.store.model_store import WAY_BACK, Version
from hullwatch.store.state import State


@pytest.fixture
def models(tmp_path):
    with State(tmp_path, create=True) as state:
        yield state.models


def add(models, status="accepted"):
    models.path(number := models.next_number()).write_bytes(b"model")
    models.record(Version(number, status, models.current_number(), 0, "", {}))


def on_disk(models):
    return sorted(int(path.stem) for path in models.folder.iterdir())


def test_pruning_spares_the_current_model_and_its_way_back(models):
    for status in ["accepted"] * 15 + ["refused"] * 300:
        add(models, status)
    assert on_disk(models) == list(range(15 - WAY_BACK, 16))
    assert len(models.history()) < 220
    assert models.roll_back().number == 14


def test_a_rolled_back_model_is_not_on_the_way_back_of_its_successor(models):
    add(models), add(models)
    models.roll_back()
    add(models)
    assert models.roll_back().number == 1
    assert [version.status for version in models.history()] == ["rolled back", "rolled back", "accepted"]
    with pytest.raises(HullwatchError, match="no earlier model"):
        models.roll_back()
