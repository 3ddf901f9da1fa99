import json
from random import Random

import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.formats.tables.draft import draft_pipeline
from tests.formats.samples import read


def flows(count=40):
    random = Random(0)
    return [
        {
            "row": n + 1, "session": f"s{random.getrandbits(40):x}", "peer": f"10.0.0.{n % 3}", "Flow ID": n % 5,
            "seen": f"2024-05-01 10:00:{n % 4:02}", "when": 1714557600 + n * n, 'Bytes "out"/s': random.randrange(900),
            "Idle Time": random.random(), "kind": random.choice(["tcp", "udp"]), "is_attack": n % 2,
            "Attack Type": ["Benign", "Port Scan"][n % 2],
        }
        for n in range(count)
    ]  # fmt: skip


def table(records, delimiter=",", header=True):
    rows = [records[0].keys()] * header + [record.values() for record in records]
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def drafted(tmp_path):
    def draft(content, label=None):
        (path := tmp_path / "flows.csv").write_text(content)
        (tmp_path / "mine.toml").write_text(draft_pipeline(path, label))
        pipeline = load_pipeline(str(tmp_path / "mine.toml"))
        batch, labels, rejects = read(pipeline, path)
        assert (len(batch), rejects) == (40, [])
        return pipeline, [pipeline.class_of(label) for label in labels[:2]]

    return draft


@pytest.mark.parametrize(
    "content",
    [table(flows()), "\ufeffMy export\n\n" + table(flows(), ";"), "\n".join(map(json.dumps, flows()))],
    ids=["clean", "title and semicolons", "JSON"],
)
def test_the_draft_reads_its_table_and_leaves_out_ids_addresses_times_and_other_labels(drafted, content):
    pipeline, classes = drafted(content)
    assert (pipeline.numbers, pipeline.categories) == (('Bytes "out"/s', "Idle Time"), ("kind",))
    assert classes == ["normal", "port_scan"]


def test_a_table_without_a_header_gets_names_for_its_columns(drafted):
    pipeline, classes = drafted(table(flows(), header=False))
    assert (pipeline.records.label, pipeline.categories, classes) == (
        "column_11",
        ("column_9",),
        ["normal", "port_scan"],
    )


def test_the_user_can_name_the_label_and_zero_is_harmless(drafted):
    pipeline, classes = drafted(table(flows()), "Is Attack")
    assert (pipeline.categories, classes) == (("kind",), ["normal", "1"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "Not a table"),
        ("size,label\n", "no rows"),
        ("size,label\n1,\n", "no column holds labels"),
        ("id,label\n1,a\n", "no column but the label"),
        (table([{"size": n % 7, "label": f"c{n}"} for n in range(65)]), "limit of 64 classes"),
    ],
)
def test_a_table_that_allows_no_pipeline_says_why(drafted, content, words):
    with pytest.raises(HullwatchError, match=words):
        drafted(content)


def test_zeeks_destination_port_is_a_feature_and_its_source_port_is_not(drafted):
    rows = [{"id.orig_p": 40000 + n % 7, "id.resp_p": [22, 443][n % 2], "label": "benign"} for n in range(40)]
    assert drafted(table(rows))[0].numbers == ("id.resp_p",)


@pytest.mark.parametrize("name", ["L4_SRC_PORT", "Src Port", "sport", "id.orig_p", "sourceTransportPort", "port_src"])
def test_a_source_port_is_no_feature_and_a_destination_port_may_be_hexadecimal(drafted, name):
    records = [{name: 40000 + n * n, "Dport": "0x0303" if n == 7 else 443} | record for n, record in enumerate(flows())]
    numbers = drafted(table(records))[0].numbers
    assert (name in numbers, "Dport" in numbers) == (False, True)


def test_an_unnamed_column_of_attack_names_beside_the_label_is_no_feature(drafted):
    records = [{"a": n * n, "b": n % 7, "kind": ["", "Exploits", "", "Fuzzers"][n % 4], "y": n % 2} for n in range(40)]
    pipeline, _ = drafted(table(records, header=False))
    assert (pipeline.records.label, pipeline.numbers + pipeline.categories) == ("column_4", ("column_1", "column_2"))
