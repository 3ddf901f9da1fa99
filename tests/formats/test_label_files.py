import pytest

from hullwatch.errors import HullwatchError
from hullwatch.formats.label_files import read_labels


def labels_in(tmp_path, content):
    (tmp_path / "labels").write_bytes(content)
    return list(read_labels(tmp_path / "labels", dict))


@pytest.mark.parametrize(
    "content",
    [
        b'{"id": 7, "label": "scan", "class": "probe"}\n\n{"id": "C2", "label": "normal"}',
        b'# checked, twice\n{"id": 7, "label": "scan", "class": "probe"}\n# more\n{"id": "C2", "label": "normal"}',
        b"# checked, twice\n# id,label,class\n7,scan,probe\n# by A, B, C\n#end\nC2,normal,\n",
        b"note,id,label,class\n# 1 odd,7,scan,probe\n# more\n,C2,normal,\n",
        b"id,label,class\n7,scan,probe\nC2,normal,\n",
        b'\xef\xbb\xbfMy review\r\n\r\nLabel;Note; ID ;Class\r\nscan;"a;\r\nb";7;probe\r\n;;;\r\nnormal;;C2\r\n',
    ],
)
def test_labels_read_the_same_as_json_or_as_a_table(tmp_path, content):
    assert labels_in(tmp_path, content) == [
        {"id": "7", "label": "scan", "class": "probe"},
        {"id": "C2", "label": "normal"},
    ]


def test_null_retracts(tmp_path):
    assert labels_in(tmp_path, b'{"id": "C1", "label": null}') == [{"id": "C1", "label": None}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"id": "C1", "label": "a"}\n{"id": "C2"}', "line 2: A label needs both"),
        (b'{"id": "C1", "label": "a"}\n\n{"id"', "line 3: Not JSON"),
        (b"id,label\nC1,a\nC2,\n", "line 3: The row lacks"),
        (b"id,label\nC1,null\n", "line 2: The row lacks"),
        (b"id,label\nC1,N/A\n", "line 2: The row lacks"),
        (b"id,label\nC1,a,b\n", "line 2: The row has 3 cells"),
        (b"id,label\nC1,\xe9\n", "line 2: label is not UTF-8"),
        (b"C1,scan\nC2,scan\n", "line 1: The header must name"),
    ],
)
def test_a_bad_label_is_named_by_its_line(tmp_path, content, words):
    with pytest.raises(HullwatchError, match=words):
        labels_in(tmp_path, content)
