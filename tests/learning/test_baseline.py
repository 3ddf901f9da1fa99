from dataclasses import replace

import numpy as np
import pytest

from hullwatch.data.addresses import Addresses
from hullwatch.learning.baseline import SIZE
from hullwatch.learning.fit import train
from tests.traffic import (
    CALM,
    FILE,
    NO_LABELS,
    NO_TRAFFIC,
    after,
    baseline,
    connections,
    labels,
    pipeline,
    share,
)

PRESUMING = pipeline(train={"presume_normal": True})
ALWAYS_DUE = pipeline(train={"presume_normal": True}, baseline={"every": 1e-9})


def kinds(model):
    return {id.split("-")[0] for id in model.memory.presumed.sample.batch().ids}


def test_a_baseline_calls_departures_unknown():
    assert baseline().classes == ("normal",)
    assert share(baseline(), "unknown", scan=50, flood=50, guess=50, leak=50) == 1
    assert share(baseline(), "normal", **CALM) > 0.98


def test_a_baseline_that_saw_some_attacks_still_flags_others():
    model = train(PRESUMING, NO_LABELS, connections(2, **CALM, flood=200, guess=15, leak=2), None, 1)
    assert share(model, "unknown", scan=100) == 1


@pytest.mark.parametrize("settings", [PRESUMING, pipeline()], ids=["presuming", "short of normal labels"])
def test_labels_on_attacks_alone_are_enough(settings):
    model = train(settings, labels(3, scan=3), connections(4, **CALM, scan=300), baseline(), 2)
    assert share(model, "probe", scan=100) == 1
    assert share(model, "normal", **CALM) > 0.98


def test_a_label_evicts_its_look_alikes_even_if_they_are_most_of_the_sample():
    recent = connections(2, **CALM, flood=3000)
    first = train(PRESUMING, NO_LABELS, recent, None, 1)
    second = train(PRESUMING, labels(3, flood=3), recent, first, 2)
    assert share(first, "normal", flood=100) > 0.95
    assert share(second, "dos", flood=100) == 1
    assert kinds(second) == set(CALM)


def test_a_label_evicts_further_among_the_same_hosts_connections():
    def evicted(source):
        new, recent = labels(3, flood=3), connections(2, **CALM, scan=100)
        new.batch.flows.source_ip[:] = Addresses.of(np.full(3, "10.0.0.9", object))
        recent.flows.source_ip[:] = Addresses.of(
            np.array([source if id.startswith("scan") else "" for id in recent.ids], object)
        )
        recent.numbers[recent.categories[:, 0].equals("other"), 4] = 3
        return "scan" not in kinds(train(PRESUMING, new, recent, None, 1))

    assert evicted("10.0.0.9")
    assert not evicted("10.0.0.8")


def test_a_labelled_host_keeps_the_traffic_that_other_hosts_have_too():
    new, recent = labels(3, flood=3), connections(2, **CALM, scan=100)
    new.batch.flows.source_ip[:] = Addresses.of(np.full(3, "10.0.0.9", object))
    recent.flows.source_ip[:] = Addresses.of(np.resize(np.array(["10.0.0.8", "10.0.0.9"], object), len(recent)))
    recent.numbers[recent.categories[:, 0].equals("other"), 4] = 3
    assert len(train(PRESUMING, new, recent, None, 1).memory.presumed.sample.batch()) == len(recent)


def test_the_first_normal_label_does_not_end_the_presumption():
    attacks = labels(3, scan=3)
    first = train(pipeline(), attacks, NO_TRAFFIC, baseline(), 2)
    second = train(pipeline(), after(attacks, labels(4, backup=1)), NO_TRAFFIC, first, 3)
    assert share(second, "normal", **CALM) > 0.98


def test_a_labelled_file_presumes_only_if_asked():
    recent = connections(2, backup=100)
    assert kinds(train(pipeline(), FILE, recent, None, 1)) == set()
    assert kinds(train(PRESUMING, FILE, recent, None, 1)) == {"backup"}
    assert share(train(PRESUMING, FILE, NO_TRAFFIC, None, 1), "probe", scan=50) == 1


def test_a_running_attack_is_not_learned_as_normal_by_retrains_between_refreshes():
    model = baseline()
    for seed in (3, 4, 5):
        model = train(PRESUMING, NO_LABELS, connections(seed, **CALM, scan=500), model, seed)
    assert share(model, "unknown", scan=100) == 1


def test_new_traffic_becomes_normal_once_it_has_lasted_from_one_refresh_to_the_next():
    recent = connections(3, **CALM, backup=300)
    first = train(ALWAYS_DUE, NO_LABELS, recent, baseline(), 2)
    assert share(first, "unknown", backup=100) == 1
    assert share(train(ALWAYS_DUE, NO_LABELS, recent, first, 3), "unknown", backup=100) == 1
    second = train(ALWAYS_DUE, NO_LABELS, connections(4, **CALM, backup=300), first, 3)
    assert share(second, "normal", backup=100) > 0.9


def test_refreshes_keep_the_sample_bounded_and_the_threshold_steady():
    model, thresholds = baseline(), []
    for seed in range(3, 8):
        model = train(ALWAYS_DUE, NO_LABELS, connections(seed, web=2500, dns=1500, shell=1000), model, seed)
        thresholds.append(model.atlas.usual["(joint)"].threshold(0.01))
    assert len(model.memory.presumed.sample.batch()) == SIZE
    assert thresholds[-1] == pytest.approx(thresholds[0], rel=0.15)


def test_a_connection_leaves_the_sample_when_it_is_labelled():
    sample = baseline().memory.presumed.sample.batch()
    new = replace(labels(3, web=5), batch=sample.take(slice(5)))
    assert set(train(PRESUMING, new, sample, baseline(), 2).memory.presumed.sample.batch().ids) == set(sample.ids[5:])
