"""Bytes to batches, in each form that Zeek's records come in: `python -m benchmarks.readers [ROWS]`."""

import io
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.demo.simulator import Simulator
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files
from tests.formats.samples import CONN, tsv, zeek_header

ZEEK = load_pipeline("zeek")
DISTINCT = 20_000
MESSAGES = 2000
PREFIX = b"<13>Mar  1 09:01:00 sensor zeek[7]: "
SHIPPER = b'{"@timestamp":"2026-03-01T09:01:00.000Z","host":{"name":"sensor"},'
FORMS = {
    "TSV": lambda record, text: tsv(record, CONN),
    "TSV behind a syslog prefix": lambda record, text: PREFIX + tsv(record, CONN),
    "TSV as a string": lambda record, text: SHIPPER + b'"message":%b}' % json.dumps(tsv(record).decode()).encode(),
    "JSON": lambda record, text: text,
    "JSON behind a syslog prefix": lambda record, text: PREFIX + text,
    "JSON under a key": lambda record, text: SHIPPER + b'"json":%b}' % text,
    "JSON as a string": lambda record, text: SHIPPER + b'"log":%b}' % json.dumps(text.decode()).encode(),
}


def rate(rows, work):
    """The best of three, in CPU time."""
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return f"{rows / min(times):,.0f}"


def from_file(path, rows, windows):
    assert sum(len(chunk.batch) for _, chunk in read_files(ZEEK, [path], windows=windows)) == rows


def from_messages(lines):
    decoder = decoder_for(ZEEK, "site")
    for first in range(0, len(lines), MESSAGES):
        values = lines[first : first + MESSAGES]
        assert len(decoder.decode(values, [None] * len(values)).batch) == len(values)


def peer(form, data):
    if form == "TSV":
        return pd.read_csv(io.BytesIO(data), sep="\t", comment="#", header=None, na_values="-")
    return sum(len(json.loads(line)) for line in io.BytesIO(data))


def measure(path, form, texts, copies):
    lines = [FORMS[form](json.loads(text), text) for text in texts] * copies
    path.write_bytes(data := b"\n".join([*zeek_header() * (form == "TSV"), *lines, b""]))
    return [
        form,
        rate(len(lines), lambda: from_file(path, len(lines), windows=False)),
        rate(len(lines), lambda: from_file(path, len(lines), windows=True)),
        rate(len(lines), lambda: from_messages(lines)),
        rate(len(lines), lambda: peer(form, data)) if form in ("TSV", "JSON") else "",
    ]


def main(rows=200_000):
    texts = Simulator(1).take(DISTINCT, {"scan": 0.05})[0]
    with TemporaryDirectory() as folder:
        results = [measure(Path(folder, "conn.log"), form, texts, max(int(rows) // DISTINCT, 1)) for form in FORMS]
    names = ["Form", "File, flows only", "File, with features", "Messages, with features", "`read_csv` or `json.loads`"]
    table("Records a second of CPU time", names, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
