from dataclasses import replace

from hullwatch.data.categorical import Categorical
from hullwatch.model.explanations import reasons
from tests.traffic import NO_TRAFFIC, SENSORS, baseline, connections, trained, without


def said(model, batch):
    return reasons(model, batch, model.classify(batch))


def test_a_reason_names_the_sensor_and_the_feature_in_its_own_units():
    batch = connections(3, leak=1)
    batch.numbers[0] = [6123, 120, 0, 10, 1]
    [reason] = said(baseline(), batch)
    assert reason.startswith("Unlike normal traffic to the wire sensor: sent is 6,123 (normally ")
    assert 20 < float(reason.partition("normally ")[2].partition(")")[0]) < 120


def test_a_known_attack_is_explained_by_a_sensor_that_reported():
    for reason in said(trained(), without(connections(3, scan=20), "wire")):
        assert reason.startswith("Looks like probe to the window sensor: ports is ")


def test_an_unseen_category_is_shown_but_cut_short():
    batch = connections(3, web=1)
    batch.categories[:1, 0] = Categorical.of(["x" * 1000])
    assert f"service is {'x' * 40}… (normally http)" in said(baseline(), batch)[0]


def test_a_fusion_centre_names_the_sensor_only():
    batch = connections(3, scan=1)
    verdicts = trained().classify(without(batch, "wire"))
    bare = replace(without(batch, *SENSORS), reported=without(batch, "wire").reported)
    assert reasons(trained(), bare, verdicts) == ["Looks like probe to the window sensor."]


def test_no_alerts_need_no_reasons():
    assert said(trained(), NO_TRAFFIC) == []
