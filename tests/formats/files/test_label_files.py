import pytest

from hullwatch.errors import HullwatchError
from hullwatch.formats.files.label_files import read_labels
from tests.formats.samples import CONN, ZEEK, line, tsv, zeek_header


def labels_in(tmp_path, content, blank=0):
    (tmp_path / "labels").write_bytes(content)
    labels, passed_over = read_labels(ZEEK, tmp_path / "labels", dict)
    assert passed_over == blank
    return labels


@pytest.mark.parametrize(
    "content",
    [
        b'{"id": 7, "label": "scan", "class": "probe"}\n\n{"id": "C2", "label": "normal"}',
        b'# checked, twice\n{"id": 7, "label": "scan", "class": "probe"}\n# more\n{"id": "C2", "label": "normal"}',
        b"# checked, twice\n# id,label,class\n7,scan,probe\n# by A, B, C\n#end\nC2,normal,\n",
        b"note,id,label,class\n# 1 odd,7,scan,probe\n# more\n,C2,normal,\n",
        b'[\n  {"uid": 7, "label": "scan",\n "class": "probe"},\n  {"event": {"id": "C2"}, "label": "normal"}]',
        b"id,uid,label,class,note\n1,7,scan,probe,nightly \x96 backup\n2,C2,normal,,\n",
        b"id,label,class\n7,scan,probe\nC2,normal,\n",
        b'\xef\xbb\xbfMy review\r\n\r\nLabel;Note; ID ;Class\r\nscan;"a;\r\nb";7;probe\r\n;;;\r\nnormal;;C2\r\n',
    ],
)
def test_labels_read_the_same_as_json_or_as_a_table(tmp_path, content):
    assert labels_in(tmp_path, content) == [
        {"id": "7", "label": "scan", "class": "probe"},
        {"id": "C2", "label": "normal"},
    ]


def test_rows_that_nobody_labelled_are_counted_and_passed_over(tmp_path):
    content = b"event.id,source.ip,label\nC1,::1,\nC2,::1,scan\nC3,::1,N/A\nC4,::1,unknown\nStopped here on Friday\n"
    assert labels_in(tmp_path, content, blank=4) == [{"id": "C2", "label": "scan"}]


@pytest.mark.parametrize("syntax", ["TSV", "IoT-23", "JSON"])
def test_a_labelled_zeek_log_gives_its_uids_and_attack_names(tmp_path, syntax):
    given = [("C1", "Benign", "From_benign"), ("C2", "Malicious", "Scan"), ("C3", "Unknown", "-")]
    records = [CONN | {"uid": uid, "label": label, "detailed-label": detail} for uid, label, detail in given]
    rows = [*zeek_header(records[0]), *(tsv(record, record) for record in records), b"#close\tnow"]
    if syntax == "IoT-23":
        rows[2:-1] = [b"   ".join(row.rsplit(b"\t", 2)) for row in rows[2:-1]]
    content = b"\n".join(map(line, records) if syntax == "JSON" else rows)
    assert labels_in(tmp_path, content, blank=1) == [{"id": "C1", "label": "Benign"}, {"id": "C2", "label": "Scan"}]


def test_null_retracts(tmp_path):
    assert labels_in(tmp_path, b'{"id": "C1", "label": null}') == [{"id": "C1", "label": None}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"id": "C1", "label": "a"}\n{"id": "C2"}', "line 2: A label needs both"),
        (b'{"id": "C1", "label": "a"}\n\n{"id"', "line 3: Not JSON"),
        (b"id,label\nC1,a\n,b\n", "line 3: The row has a label and no id"),
        (b"id,class,label\nC1,scan,beacon\nC2,scan,normal\n", "line 3: The label is 'normal', and the column class"),
        (b"id,label\nC1,a,b\n", "line 2: The row has 3 cells"),
        (b"id,label\nC\xe9,a\n", "line 2: event.id is not UTF-8"),
        (b"C1,scan\nC2,scan\n", "line 1: The header must name"),
    ],
)
def test_a_bad_label_is_named_by_its_line(tmp_path, content, words):
    with pytest.raises(HullwatchError, match=words):
        labels_in(tmp_path, content)
