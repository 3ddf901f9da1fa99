"""The publishers' own files, against counts taken without Hullwatch."""

import gzip
from collections import Counter

import msgspec
import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.formats.files.file_reader import read_files
from tests.formats.samples import ZEEK, assert_same, decode, line, read


@pytest.mark.parametrize(
    ("name", "pattern", "records", "normal"),
    [
        ("nsl-kdd", "nsl-kdd/KDDTest+.txt.gz", 22_544, 9711),
        ("nsl-kdd", "kdd99/*.gz", 494_021, 97_278),
        ("unsw-nb15", "unsw-nb15/*.gz", 82_332, 37_000),
        ("cicids2017", "cicids2017/improved/*.gz", 25_127, 2500),
        ("cicids2017", "cicids2017/original-*.gz", 9998 + 299, 9998 + 299),
        ("zeek", "zeek/*", 23_145 + 237 + 360 + 576, 1923 + 211),
        ("suricata", "suricata/*", 3512, 0),
    ],
)
@pytest.mark.slow
def test_every_file_is_read_whole(data, name, pattern, records, normal):
    pipeline, ids, labels = load_pipeline(name), set(), Counter()
    for _, chunk in read_files(pipeline, sorted(data.glob(pattern))):
        assert not chunk.rejects
        ids.update(chunk.batch.ids)
        labels.update(chunk.labels)
    assert len(ids) == records
    assert sum(count for label, count in labels.items() if pipeline.class_of(label) == "normal") == normal


def test_arff_holds_the_same_rows_as_text(data):
    text, arff = (read(load_pipeline("nsl-kdd"), data / f"nsl-kdd/KDDTest+.{kind}.gz")[0] for kind in ("txt", "arff"))
    np.testing.assert_equal((text.numbers, text.categories.text()), (arff.numbers, arff.categories.text()))


def test_a_real_log_gives_the_same_features_as_tsv_and_as_json(data):
    path = data / "zeek/iot23-34-1.conn.log.labeled.gz"
    rows = [row.split("\t") for row in gzip.decompress(path.read_bytes()).decode().splitlines()]
    names, kinds = (next(row[1:] for row in rows if row[0] == key) for key in ("#fields", "#types"))
    casts = [{"time": float, "interval": float, "count": int, "port": int}.get(kind, str) for kind in kinds]
    records = [
        {name: cast(cell) for name, cast, cell in zip(names, casts, row, strict=True) if cell != "-"}
        for row in rows
        if not row[0].startswith("#")
    ]
    assert_same(decode(ZEEK, list(map(line, records)), "").batch, read(ZEEK, path)[0])


def test_reputation_rules_label_nothing_in_a_real_log(data):
    pipeline = load_pipeline("suricata")
    signatures = {"Misc Attack": "misc", "2010935": "scan"}
    pipeline = msgspec.structs.replace(
        pipeline, records=msgspec.structs.replace(pipeline.records, signatures=signatures)
    )
    chunks = [chunk for _, chunk in read_files(pipeline, [data / "suricata/eve.json.gz"])]
    flows, found = {id for chunk in chunks for id in chunk.batch.ids}, [s for chunk in chunks for s in chunk.signatures]
    # All but one of the 581 alerts of that category come from lists of addresses.
    assert Counter(name for _, name in found) == {"scan": 131, "misc": 1}
    assert sum(id in flows for id, name in found if name == "scan") == 57
