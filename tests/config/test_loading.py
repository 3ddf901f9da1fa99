import pytest

from hullwatch.config.loading import built_in, load_pipeline
from hullwatch.errors import HullwatchError


def test_the_built_in_pipelines_load():
    assert [load_pipeline(name).name for name in built_in()] == [
        "bgp",
        "cicids2017",
        "netflow",
        "nsl-kdd",
        "suricata",
        "unsw-nb15",
        "zeek",
    ]


def test_set_beats_the_environment_which_beats_the_file_which_beats_what_it_extends(tmp_path, monkeypatch):
    file = tmp_path / "site.toml"
    file.write_text('\ufeffextends = "zeek"\r\n[retrain]\r\nevery = 1\r\nmin_labels = 2\r\n[train]\r\nC = 3\r\n')
    monkeypatch.setenv("HULLWATCH__RETRAIN__MIN_LABELS", "20")
    monkeypatch.setenv("HULLWATCH__TRAIN__C", "30")
    pipeline = load_pipeline(str(file), ["train.C=300", "fusion.rule=vote"])
    assert (pipeline.retrain.every, pipeline.retrain.min_labels, pipeline.train.C) == (1, 20, 300)
    assert (pipeline.name, pipeline.train.presume_normal, pipeline.fusion.rule) == ("zeek", True, "vote")


@pytest.mark.parametrize("text", ["2027", "1e345678", "0x1F", "true", "inf", "2027-01-01"])
def test_a_setting_that_takes_text_keeps_text_that_looks_like_another_value(text, monkeypatch):
    monkeypatch.setenv("HULLWATCH__KAFKA__USERNAME", text)
    pipeline = load_pipeline("zeek", [f"name={text}", f'kafka.group="{text}"', f"sites.office={text}"])
    assert {pipeline.kafka.username, pipeline.name, pipeline.kafka.group, pipeline.sites["office"]} == {text}


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("train.C=-1", "train.C"),
        ("retrain.every=nan", "retrain.every"),
        ("output.publish=some", "output.publish"),
        ("name=../up", "may hold only"),
        ("topics.labels=a b", "not a Kafka topic"),
        ("topics.verdicts=hullwatch.zeek.records", "listed twice"),
        ("suppress=[{until = 2030-01-01}]", "silence every alert"),
        ('suppress=[{source = "10.0.0.0/33"}]', "10.0.0.0/33"),
        ('classes={a = ["x"], b = ["X."]}', "listed twice"),
        ("records.format.kind=1", "not a table"),
        ("train", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(override, says):
    with pytest.raises(HullwatchError, match=says):
        load_pipeline("zeek", [override])


def test_labels_map_to_classes_however_they_are_spelt():
    class_of = load_pipeline("nsl-kdd").class_of
    assert [class_of("Smurf."), class_of("BENIGN"), class_of("new one", "DoS"), class_of("New one")] == [
        "dos",
        "normal",
        "dos",
        "new_one",
    ]
    assert class_of("neptune", "probe") == "dos"
    assert class_of("e\u0301") == class_of("\xe9")


def test_label_words_yield_to_the_pipelines_own_classes():
    zeek, mapped = load_pipeline("zeek"), load_pipeline("zeek", ['classes.odd=["0", "background"]'])
    assert [zeek.class_of(word) for word in ("False Positive", "FP", "0", "ddos")] == [*["normal"] * 3, "ddos"]
    assert not any(map(zeek.is_label, ("No Label", "unknown", "NeedManualLabel", "Background")))
    assert (mapped.class_of("0"), mapped.is_label("Background")) == ("odd", True)


def test_a_new_class_is_announced_with_the_one_that_it_resembles():
    zeek = load_pipeline("zeek")
    assert zeek.new_class_notice("port_scan", ["port_scan"]) is None
    assert zeek.new_class_notice("worm", ["port_scan"]) == "worm is a new attack class."
    assert zeek.new_class_notice("portscan", ["port_scan"]).endswith("It resembles the existing port_scan.")
    assert zeek.new_class_notice("false_postive", []).endswith("It resembles the existing normal.")
