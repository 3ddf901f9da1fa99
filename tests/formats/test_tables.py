import gzip
import io
import sys

import numpy as np
import pytest

from hullwatch.cli.reading import Tally
from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.formats.files import sources
from hullwatch.formats.files.file_reader import describe, read_files
from hullwatch.formats.limits import MAX_COLUMNS, MAX_LINE
from tests.formats.samples import TOY, read

HEADER = "seconds,proto,sent_bytes,error_rate,peers,label,note\n"
ROWS = "2,tcp,1500,0.25,3,Smurf.,a\n0,udp,40,1,12,BENIGN,b\n"
CLEAN = HEADER + ROWS
ARFF = (
    "% a comment, with commas\n@RELATION toy\n@attribute 'seconds' real\n@attribute proto {tcp, udp}\n"
    "@attribute 'sent bytes' real\n@attribute error_rate real\n@attribute peers real\n@attribute class {a,b}\n"
    "\n@data\n2,'tcp',1500,0.25,3,Smurf.\n% another\n0, 'udp', 40, 1, 12, BENIGN\n"
)
SAVED = {
    "clean": CLEAN,
    "no header": ROWS,
    "no header and no last column": ROWS.replace(",a", "").replace(",b", ""),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace("0.25", "0,25"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "other names": " Seconds,PROTO,Sent Bytes,errorRate,Peers,Class,Note\n" + ROWS,
    "reordered": "class,x,peers,error_rate,sent_bytes,proto,seconds\nsmurf,,3,.25,1.5e3,tcp,2\nBENIGN,,12,1,40,udp,0\n",
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "titles": "Flows of May, 2024\nexported,,,,,,\n\n" + CLEAN,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "header repeated": HEADER + ROWS.replace("\n", "\n\ufeff" + HEADER, 1),
    "two tables joined": CLEAN.split("0,udp")[0]
    + "peers;seconds;proto;sent_bytes;error_rate;label\n12;0;udp;40;1;BENIGN",
    "line break in a cell": CLEAN.replace(",a", ',"one\n\n""two"", 3"'),
    "column twice": "peers," + HEADER + "3," + ROWS.replace("\n0", "\n12,0"),
    "ARFF": ARFF,
    "JSON with comments": '# exported, by me\n{"seconds":2,"proto":"tcp","sent_bytes":1500,"error_rate":0.25,"peers":3,'
    '"label":"Smurf."}\n# more\n{"seconds":0,"proto":"udp","sent_bytes":40,"error_rate":1,"peers":12,"label":"BENIGN"}',
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="flows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(batch, labels, rejects):
    assert batch.numbers.tolist() == [[2, 1500, 0.25, 3], [0, 40, 1, 12]]
    assert batch.categories.tolist() == [["tcp"], ["udp"]]
    assert [TOY.class_of(label) for label in labels] == ["smurf", "normal"]
    assert batch.reported.all()
    assert not rejects


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved, form):
    assert_clean(*read(TOY, saved(SAVED[form])))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_gzip_and_standard_input_give_the_same_rows_and_ids(saved, monkeypatch, pack):
    content = pack(CLEAN.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for source in ("-", saved(content, "any name")):
        assert_clean(*(result := read(TOY, source)))
        assert result[0].ids.tolist() == read(TOY, saved(CLEAN))[0].ids.tolist()


@pytest.mark.parametrize("number", ["7", "7.0"])
def test_a_row_number_is_no_id(saved, number):
    one, other = (read(TOY, saved(f"id,{HEADER}{number},{row}\n"))[0].ids[0] for row in ROWS.split())
    assert one != other


@pytest.mark.parametrize("mark", ["-", "?", "NA", "N/A", "null", "NaN"])
def test_a_mark_for_nothing_is_no_label(saved, mark):
    assert list(read(TOY, saved(CLEAN.replace("Smurf.", mark)))[1]) == ["", "BENIGN"]


def test_chunk_boundaries_change_nothing(saved, monkeypatch):
    for size in range(1, 130, 3):
        monkeypatch.setattr(sources, "CHUNK", size)
        assert_clean(*read(TOY, saved(SAVED["line break in a cell"])))


@pytest.mark.parametrize("cell", ["", "-", "?", "NaN", "Infinity", "-inf", "1e999", "NA"])
def test_a_cell_without_a_finite_number_is_unset(saved, cell):
    batch, _, rejects = read(TOY, saved(CLEAN.replace("1500", cell)))
    np.testing.assert_equal(batch.numbers[:, 1], [np.nan, 40])
    assert not rejects


@pytest.mark.parametrize(
    ("row", "reason", "words"),
    [
        (b"1,tcp,n/a,0,1,x,", "wrong_type", "sent_bytes is 'n/a', not a number"),
        (b'1,tcp,"1,500",0,1,x,', "wrong_type", "sent_bytes is '1,500'"),
        (b"1,tcp,1_500,0,1,x,", "wrong_type", "sent_bytes"),
        (b"1,tcp,5,0", "malformed", "4 cells, not 7"),
        (b"1,tcp,5,0,1,x,y,z", "malformed", "8 cells, not 7"),
        (b"\xff,tcp,5", "malformed", "3 cells"),
        (b"1,t\xe9p,5,0,1,x,", "malformed", "proto is not UTF-8"),
        (b'1,"tcp,5,0,1,x,', "malformed", "never closed"),
        (b"Total,,1540,1.25,15,,", "malformed", "total"),
        (b"-,,-,-,-,,", "missing_features", "no values"),
        pytest.param(b"1," + b"x" * 257 + b",5,0,1,x,", "too_large", "256", id="long category"),
        pytest.param(b"x," * MAX_COLUMNS + b"x", "too_large", "columns", id="many columns"),
        pytest.param(b"1," * 2 * MAX_LINE, "too_large", "longer than", id="long line"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_its_neighbours_are_read(saved, row, reason, words):
    first, second = ROWS.encode().splitlines()
    path = saved(b"\n".join([HEADER.encode(), first, row, second]))
    batch, labels, (reject,) = read(TOY, path)
    assert_clean(batch, labels, [])
    assert (reject.place, reject.reason) == (4, reason)
    assert words in reject.detail
    assert [place for _, chunk in read_files(TOY, [path]) for place in chunk.places] == [3, 5]


def test_other_encodings_in_a_column_that_is_not_read_do_no_harm(saved):
    assert_clean(*read(TOY, saved(CLEAN.replace(",a", ",café").encode("cp1252"))))


def test_a_number_that_could_be_thousands_or_a_fraction_is_refused(saved):
    batch, _, (reject,) = read(TOY, saved(SAVED["decimal commas"].replace("1500", "1.500")))
    assert (len(batch), reject.place) == (1, 2)
    assert "thousands" in reject.detail


def test_a_repeated_column_that_differs_is_refused(saved):
    batch, _, (reject,) = read(TOY, saved(SAVED["column twice"].replace("\n3,", "\n4,")))
    assert (len(batch), reject.place) == (1, 2)
    assert "Two columns are named peers" in reject.detail


def test_titles_are_counted(saved):
    assert [chunk.passed_over for _, chunk in read_files(TOY, [saved(SAVED["titles"])])] == [2]


def test_rows_of_different_files_never_share_an_id_even_if_both_count_their_rows(saved):
    numbered = "id," + HEADER + "1," + ROWS.replace("\n0", "\n2,0")
    batch, _, _ = read(TOY, saved(numbered, "a"), saved(numbered.replace("40", "41"), "b"))
    assert len(set(batch.ids)) == 4
    named = numbered.replace("\n1,", "\nC1,").replace("\n2,", "\n1374195536821504,")
    assert read(TOY, saved(named))[0].ids.tolist() == ["C1", "1374195536821504"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("peers", "friends"), "line 2: The header lacks peers."),
        ("a,b,c,d,e,f,g,h,i\n1,2,3,4,5,6,7,8,9\n", "line 1: .* lacks seconds, sent_bytes, error_rate, peers, proto."),
        ("1,2,3,4,5,6\n", "line 1: The line is no row of the pipeline's 7 columns"),
        ("Dear reader\nthis is prose\n", "The file lacks seconds"),
        ('{"ts": 1}\n', "line 1: The record lacks seconds"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, words):
    with pytest.raises(HullwatchError, match=f"flows.csv.*{words}"):
        read(TOY, saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(HullwatchError, match="gone"):
        read(TOY, tmp_path / "gone")


def test_describe_says_which_columns_are_read(saved):
    assert describe(TOY, saved(SAVED["tabs"])) == "7 columns parted by tabs, with a header; not read: note; absent: id"
    assert describe(TOY, saved("")) == "an empty file"


def test_cse_cic_ids2018s_names_are_those_of_the_2017_features(saved):
    pipeline = load_pipeline("cicids2017")
    shorter = {"total_fwd_packet": "Tot Fwd Pkts", "flow_bytes_s": "Flow Byts/s", "syn_flag_count": "SYN Flag Cnt"}
    header, values = [shorter.get(name, name) for name in pipeline.numbers], range(len(pipeline.numbers))
    content = f"{','.join(header)},Label\n{','.join(map(str, values))},Web Attack \N{EN DASH} XSS\n"
    batch, labels, _ = read(pipeline, saved(content.encode("cp1252")))
    assert (batch.numbers.tolist(), batch.absent) == ([list(values)], None)
    assert pipeline.class_of(labels[0]) == "web_attack_xss"


def test_unsw_nb15s_raw_files_have_no_header_no_rate_and_no_name_for_normal(saved):
    pipeline = load_pipeline("unsw-nb15")
    start = "10.0.0.1,0x000b,192.0.2.9,53,udp,CON," + "2," * 7 + "dns," + "3," * 33
    batch, labels, rejects = read(pipeline, saved(f"{start},0\n{start} Fuzzers ,1\n"))
    assert ([pipeline.class_of(label) for label in labels], rejects) == (["normal", "fuzzers"], [])
    assert [pipeline.numbers[column] for column in np.flatnonzero(batch.absent[0])] == ["rate"]
    assert batch.flows.source_port.tolist() == [11, 11]


def test_learning_stops_when_every_row_of_a_class_was_rejected(saved):
    assert len(list(Tally().read_to_learn(TOY, [str(saved(CLEAN + "n/a,tcp,1,1,1,smurf,\n"))]))) == 1
    with pytest.raises(HullwatchError, match="line 4: every row of the class worm was rejected"):
        list(Tally().read_to_learn(TOY, [str(saved(CLEAN + "n/a,tcp,1,1,1,Worm,\n"))]))
