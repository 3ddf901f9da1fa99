"""Small made-up records, and short ways to read them."""

import json

import msgspec
import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files

ZEEK = load_pipeline("zeek")
TOY = msgspec.convert(
    {
        "name": "toy",
        "records": {
            "joined": True,
            "columns": ["seconds", "proto", "sent_bytes", "error_rate", "peers", "label", "note"],
            "aliases": {"class": "label"},
        },
        "sensors": {
            "wire": {"numbers": ["seconds", "sent_bytes"], "categories": ["proto"]},
            "crowd": {"numbers": ["error_rate", "peers"]},
        },
    },
    Pipeline,
)
CONN = {
    "ts": 1700000000.25, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 40000, "id.resp_h": "192.0.2.7",
    "id.resp_p": 443, "proto": "tcp", "service": "ssl", "duration": 1.5, "orig_bytes": 300, "resp_bytes": 900,
    "conn_state": "SF", "local_orig": True, "local_resp": False, "missed_bytes": 0, "history": "ShADadFf",
    "orig_pkts": 10, "orig_ip_bytes": 1000, "resp_pkts": 12, "resp_ip_bytes": 3000, "tunnel_parents": None,
}  # fmt: skip


def line(record):
    return json.dumps(record).encode()


def tsv(record, names=tuple(CONN), unset="-"):
    words = {"True": "T", "False": "F", "None": unset}
    return "\t".join(words.get(str(record.get(name)), str(record.get(name))) for name in names).encode()


def zeek_header(names=tuple(CONN), unset="-"):
    return [rb"#separator \x09", f"#unset_field\t{unset}".encode(), "\t".join(["#fields", *names]).encode()]


def decode(pipeline, values, stream="site", keys=None):
    return decoder_for(pipeline, stream).decode(values, keys or [None] * len(values))


def read(pipeline, *paths):
    """The files as one batch, with their labels and their rejects."""
    chunks = [chunk for _, chunk in read_files(pipeline, list(map(str, paths)))]
    labels = [label for chunk in chunks for label in chunk.labels]
    return Batch.concatenate([chunk.batch for chunk in chunks]), labels, [r for chunk in chunks for r in chunk.rejects]


def features(pipeline, batch, row=0):
    return dict(
        zip(pipeline.numbers + pipeline.categories, [*batch.numbers[row], *batch.categories[row].tolist()], strict=True)
    )


def assert_same(left, right):
    assert len(left) == len(right)
    for (name, one), other in zip(plain(left).items(), plain(right).values(), strict=True):
        np.testing.assert_array_equal(one, other, name)


def plain(batch):
    columns = {name: getattr(batch, name) for name in ("ids", "numbers", "categories", "reported")}
    return {name: column.tolist() for name, column in (columns | batch.flows.columns()).items()}
