import numpy as np
import pytest

from hullwatch.config.pipeline import MAX_CLASSES, Pipeline
from hullwatch.config.sections import Sensor, Store
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.label import Label, labels_in
from hullwatch.errors import HullwatchError
from hullwatch.store.labels.label_retention import evict
from hullwatch.store.state import FORMAT, State

PIPELINE = Pipeline(
    "test", {"a": Sensor(("x",), ("kind",)), "b": Sensor(("y",))}, classes={"dos": ("smurf",)}, store=Store(labels=100)
)


@pytest.fixture
def store(tmp_path):
    with State(tmp_path, PIPELINE, create=True) as state:
        yield state.labels


def records(*ids, reported=(True, True)):
    batch = Batch.unset(PIPELINE, ids)
    batch.numbers[:], batch.categories[:], batch.reported[:] = (
        np.where(reported, [1.5, 2.5], np.nan),
        Categorical.of(['é"\n']),
        reported,
    )
    return batch


def taught(store):
    return {label.id: label.class_ for label in store.listed() if not label.quarantine}


def waiting(store):
    return store.changes(PIPELINE, 0).waiting


def teach(store, *labels):
    store.add(PIPELINE, labels)
    store.attach(PIPELINE, records(*{label.id for label in labels}))


@pytest.mark.parametrize(
    ("given", "stands"),
    [
        (["analyst:Smurf."], "dos"),
        (["analyst:smurf", "analyst:normal"], "normal"),
        (["analyst:normal", "signature:scan"], "normal"),
        (["signature:scan", "analyst:normal"], "normal"),
        (["signature:scan", "signature:worm"], "worm"),
        (["analyst:smurf", "analyst:"], None),
        (["signature:scan", "analyst:"], None),
        (["analyst:smurf", "signature:"], "dos"),
        (["analyst:smurf", "analyst:", "analyst:smurf"], "dos"),
        (["analyst:smurf", "analyst:", "signature:scan"], "scan"),
    ],
)
@pytest.mark.parametrize("together", [True, False])
def test_the_last_label_wins_except_that_an_analysts_outranks_a_signatures(store, given, stands, together):
    labels = [Label("c", name or None, source=source) for source, _, name in (each.partition(":") for each in given)]
    for some in [labels] if together else [[label] for label in labels]:
        teach(store, *some)
    assert waiting(store).examples.classes.tolist() == ([stands] if stands else [])


def test_a_label_waits_for_its_record_and_counts_once(store):
    store.add(PIPELINE, [Label("c", "smurf")] * 2)
    assert ([id_ for _, id_ in store.unmatched()], len(waiting(store))) == (["c"], 0)
    store.attach(PIPELINE, records("c"))
    assert (store.unmatched(), len(waiting(store))) == ([], 1)
    store.accept(waiting(store).sequence.tolist(), 1)
    teach(store, Label("c", "smurf"))
    assert len(waiting(store)) == 0


def test_sensors_at_the_edge_each_add_their_part_of_a_record(store):
    store.add(PIPELINE, [Label("c", "smurf")])
    store.attach(PIPELINE, records("c", reported=(False, True)))
    store.attach(PIPELINE, records("c", reported=(True, False)))
    batch = waiting(store).examples.batch
    assert (batch.numbers.tolist(), batch.categories.tolist(), batch.reported.all()) == ([[1.5, 2.5]], [['é"\n']], True)


def test_quarantine_and_undo_bring_back_the_label_that_stood_before_as_learned(store):
    teach(store, Label("c", "normal", batch="first"))
    store.accept(waiting(store).sequence.tolist(), 1)
    teach(store, Label("c", "smurf", batch="second"), Label("d", "smurf", batch="second"))
    store.refuse(waiting(store).sequence.tolist(), "refused")
    assert (taught(store), len(waiting(store))) == ({"c": "normal"}, 0)
    assert store.release("second") == 2
    assert (taught(store), waiting(store).released.tolist()) == ({"c": "dos", "d": "dos"}, [True, True])
    store.add(PIPELINE, [Label(id_, None, batch="second") for id_ in "cd"] * 2)
    assert [(label.id, label.class_, label.model) for label in store.listed()] == [("c", "normal", 1)]


def test_the_bound_thins_common_labels_and_spares_rare_and_waiting_ones(store):
    for name, count in (("rare", 5), ("normal", 300), ("smurf", 200)):
        teach(store, *(Label(f"{name}{n}", name) for n in range(count)))
    assert evict(store, 100) == 0
    store.accept(waiting(store).sequence.tolist(), 1)
    assert (evict(store, 100), evict(store, 100)) == (406, 0)
    examples = store.changes(PIPELINE, 0).learned.examples
    assert dict(zip(*np.unique(examples.classes, return_counts=True), strict=True)) == {
        "rare": 5,
        "normal": 47,
        "dos": 47,
    }
    assert "smurf199" in examples.batch.ids
    assert set(examples.batch.ids) == set(taught(store)) == set(store.db.values("SELECT id FROM records"))


def test_a_label_that_is_said_again_outranks_one_that_is_released_later(store):
    teach(store, Label("c", "normal"))
    teach(store, Label("c", "smurf", batch="wrong"))
    store.refuse(waiting(store).sequence.tolist(), "refused")
    teach(store, Label("c", "normal"))
    store.release("wrong")
    assert taught(store) == {"c": "normal"}


@pytest.mark.parametrize("batch", ["dismissal", None])
def test_overruled_labels_come_back_however_their_rival_is_retracted(store, batch):
    teach(store, Label("c", "smurf", batch="named"))
    store.accept(waiting(store).sequence.tolist(), 1)
    teach(store, Label("d", "normal", batch="dismissal"))
    store.refuse(waiting(store).sequence.tolist(), "refused", opposed=["c"])
    store.release("dismissal")
    assert taught(store) == {"d": "normal"}
    store.add(PIPELINE, [Label("d", None, batch=batch)])
    assert taught(store) == {"c": "dos"}


def test_classes_are_bounded(store):
    refused = store.add(PIPELINE, [Label(str(n), f"class{n}") for n in range(MAX_CLASSES)] + [Label("x", "smurf")])
    assert refused == [MAX_CLASSES - 2, MAX_CLASSES - 1]


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"id": "c"}',
        b'{"label": "x"}',
        b'{"id": "c", "label": 5}',
        b'{"id": "c", "label": "?"}',
        b'{"id": "c", "label": "unknown"}',
        b'{"id": "c", "label": "x", "record": {"a": ' + b"[" * 100_000,
    ],
)
def test_a_bad_label_gives_its_reason(message):
    (reason,) = labels_in(message)
    assert reason.startswith("Not a label")


def test_a_bad_line_spares_its_neighbours():
    first, bad, last = labels_in(b'{"id": 7, "label": "a"}\r\nnonsense\n{"id": "c", "label": null}\n')
    assert (first, type(bad), last) == (Label(7, "a"), str, Label("c", None))


def test_a_newer_format_is_refused_and_left_untouched(tmp_path):
    (tmp_path / "format").write_text(f"{FORMAT + 1}\n")
    with pytest.raises(HullwatchError, match="Upgrade Hullwatch"):
        State(tmp_path, PIPELINE, create=True)
    assert [path.name for path in tmp_path.iterdir()] == ["format"]


def test_another_pipelines_state_is_refused(tmp_path, store):
    with pytest.raises(HullwatchError, match="other sensors or features"):
        State(tmp_path, Pipeline("other", {"a": Sensor(("x",))}))


def test_an_undo_and_the_same_label_again_are_taken_in_their_order(store):
    teach(store, Label("c", "worm", batch="first"))
    teach(store, Label("c", None, batch="first"), Label("c", "worm", batch="second"), Label("c", "worm", batch="third"))
    teach(store, Label("c", None, batch="second"))
    assert [(label.label, label.batch) for label in store.listed()] == [("worm", "third")]


def test_retracted_classes_make_room_and_a_blank_class_is_no_way_around_the_limit(store):
    mistakes = [Label(str(n), f"class{n}", "-", batch="mistake") for n in range(MAX_CLASSES)]
    assert len(store.add(PIPELINE, mistakes)) == 2
    store.add(PIPELINE, [Label(label.id, None, batch="mistake") for label in mistakes])
    assert store.add(PIPELINE, [Label("c", "worm")]) == []


def test_records_that_are_read_in_pieces_keep_their_places(store, monkeypatch):
    monkeypatch.setattr("hullwatch.store.labels.labelled_records.READ_ROWS", 2)
    stored = records(*"abcde")
    stored.numbers[:, 0], stored.categories[:, 0] = np.arange(5), Categorical.of(list("vwxyz"))
    store.attach(PIPELINE, stored)
    found = store.records.read(PIPELINE, list("ec?abd"))
    np.testing.assert_array_equal(found.numbers[:, 0], [4, 2, np.nan, 0, 1, 3])
    assert found.categories[:, 0].tolist() == ["z", "x", "", "v", "w", "y"]
