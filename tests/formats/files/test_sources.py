import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from contextlib import suppress

import pandas as pd
import pytest
import zstandard

from hullwatch.errors import HullwatchError
from hullwatch.formats.files import sources
from hullwatch.formats.files.file_reader import read_files
from tests.formats.json.test_envelopes import conns
from tests.formats.samples import ZEEK, assert_same, decode, line, read, tsv, zeek_header

RECORDS = conns(300)
LOG = b"\n".join([*zeek_header(), *map(tsv, RECORDS), b""])
COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstandard.compress}


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def frame():
    """With the types that the Zeek Analysis Tools give."""
    table = pd.DataFrame(RECORDS).astype({"proto": "category"})
    table["ts"] = pd.to_datetime((table["ts"] * 1000).round(), unit="ms")
    return table.assign(duration=pd.to_timedelta(table["duration"], unit="s")).set_index("ts")


DAY = {"day/conn.log.gz": gzip.compress(LOG), "day/notes.txt": b"Dear reader", "__MACOSX/._conn.log": b"\0"}
SAVED = {
    **{name: lambda pack=pack: pack(LOG) for name, pack in COMPRESSORS.items()},
    "zip": lambda: zipped(DAY),
    "tar": lambda: tarred(DAY),
    "tar with zstd": lambda: zstandard.compress(tarred({"../../conn.log": LOG})),
    "a hole of 3 MB": lambda: bytes(3 << 20) + LOG,
    "array": lambda: line(RECORDS),
    "pretty array": lambda: json.dumps(RECORDS, indent="\t").encode(),
    "lines that break anywhere": lambda: b"\n".join(line(record).replace(b", ", b",\n ") for record in RECORDS),
    "Parquet": lambda: frame().to_parquet(),
    "pandas' CSV": lambda: frame().to_csv().encode(),
    "pandas' CSV with flags as numbers": lambda: (
        frame().astype({"local_orig": float, "local_resp": int}).to_csv().encode()
    ),
    "pandas' JSON": lambda: frame().reset_index().to_json(orient="records", date_format="iso").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "saved").write_bytes(content)
        return tmp_path / "saved"

    return save


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved_and_nothing_is_written(saved, tmp_path, monkeypatch, form):
    monkeypatch.setattr(sources, "CHUNK", 7000)
    batch, _, rejects = read(ZEEK, path := saved(SAVED[form]()))
    assert_same(batch, decode(ZEEK, list(map(line, RECORDS)), "").batch)
    assert (rejects, list(tmp_path.iterdir())) == ([], [path])


def test_a_tar_file_too_large_to_keep_is_read_all_the_same(saved, monkeypatch):
    monkeypatch.setattr(sources, "KEPT_MEMBERS", 0)
    assert len(read(ZEEK, saved(gzip.compress(tarred({"a.txt": b"notes", "conn.log": LOG}))))[0]) == len(RECORDS)


def test_a_gzip_file_that_is_cut_short_gives_its_whole_lines_and_then_a_reject(saved):
    packed = gzip.compress(LOG)[:1500]
    whole_lines = zlib.decompressobj(wbits=31).decompress(packed).count(b"\n")
    batch, _, (reject,) = read(ZEEK, saved(packed))
    assert 0 < len(batch) == whole_lines - len(zeek_header())
    assert (reject.place, "cut short" in reject.detail) == (whole_lines + 1, True)


@pytest.mark.parametrize("form", ["bzip2", "xz", "zstd", "zip", "tar", "Parquet"])
def test_no_other_file_that_is_cut_short_passes_for_whole(saved, form):
    content = SAVED[form]()
    with suppress(HullwatchError):
        assert "cut short" in read(ZEEK, saved(content[: len(content) // 2]))[2][-1].detail


@pytest.mark.parametrize("pack", [bz2.compress, lambda content: zipped({"conn.log": content})])
def test_unpacking_stops_at_its_limit(saved, monkeypatch, pack):
    monkeypatch.setattr(sources, "FREE_EXPANSION", 1000)
    with pytest.raises(HullwatchError, match="500 times its size"):
        read(ZEEK, saved(pack(bytes(10_000_000) + LOG)))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_broken_object_in_an_array_costs_only_itself(saved, indent):
    content = json.dumps(RECORDS[:5], indent=indent).replace('"C2"', "C2").encode()
    batch, _, (reject,) = read(ZEEK, saved(content))
    assert (batch.ids.tolist(), reject.reason) == (["C0", "C1", "C3", "C4"], "malformed")


def test_records_without_ids_on_one_line_get_distinct_ones(saved):
    assert len(set(read(ZEEK, saved(line([record | {"uid": "-"} for record in RECORDS])))[0].ids)) == len(RECORDS)


@pytest.mark.parametrize(
    ("change", "separator", "words"),
    [({"resp_bytes": "5.200"}, ";", "thousands"), ({"ts": 45244.926}, ",", "day numbers")],
)
def test_a_spreadsheets_spelling_that_would_be_misread_is_refused(saved, change, separator, words):
    with pytest.raises(HullwatchError, match=words):
        read(ZEEK, saved(pd.DataFrame(RECORDS).assign(**change).to_csv(sep=separator).encode()))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (b"\xd4\xc3\xb2\xa1\x02\0\x04\0", "zeek -C -r FILE"),
        (b"\xa1\xb2\x3c\x4d\0\x02\0\x04", "suricata -k none -r FILE"),
        (b"\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a", "a packet capture"),
        (b"\x0c\xa5\x02\0", "nfdump -r FILE"),
    ],
)
def test_a_capture_is_refused_with_the_command_that_makes_logs_of_it(tmp_path, pack, start, advice):
    (path := tmp_path / "traffic").write_bytes(pack(start + bytes(100)))
    with pytest.raises(HullwatchError, match=advice):
        read(ZEEK, path)


@pytest.mark.parametrize("blank", [b"\n", b" \r\n"])
def test_millions_of_blank_lines_are_not_held_and_the_next_line_keeps_its_number(tmp_path, blank):
    (path := tmp_path / "conn.log.gz").write_bytes(gzip.compress(blank * 3_000_000 + line(RECORDS[0]) + b"\n"))
    chunks = [chunk for _, chunk in read_files(ZEEK, [str(path)])]
    assert [place for chunk in chunks for place in chunk.places] == [3_000_001]
    assert sum(len(chunk.lines) for chunk in sources.chunks(*sources.files_in(str(path)))) <= sources.MANY_LINES
