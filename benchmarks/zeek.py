"""Zeek logs and flow tables: `python -m benchmarks.zeek [PART...]`. The parts are listed at the end."""

import gzip
import json
import os
import subprocess
import sys
import time
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.papers.data import DATA
from benchmarks.papers.results import percent, table
from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.demo.simulator import ATTACKS, Simulator
from hullwatch.formats.files.file_reader import read_files

HULLWATCH = [sys.executable, "-m", "hullwatch"]
IOT = "zeek/iot23-34-1.conn.log.labeled.gz"
SETS = {"zeek": IOT, "cicids2017": "cicids2017/improved/*.gz", "unsw-nb15": "unsw-nb15/*.gz"}
SCORES = ("accuracy", "binary_accuracy", "macro_f1", "false_alarm_rate")
SCORE_NAMES = ["Accuracy", "Attack or not", "Macro F1", "False alarms"]
SIZES = (50_000, 500_000)
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def hullwatch(*arguments):
    return subprocess.run([*HULLWATCH, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def scores(*arguments):
    figures = json.loads(hullwatch("evaluate", *arguments, "--json"))
    return [percent(figures[name]) for name in SCORES]


def halves(pattern, at_random, folder):
    """Write the training half and the test half as files of their own."""
    rows = []
    for path in sorted(DATA.glob(pattern)):
        lines = gzip.decompress(path.read_bytes()).splitlines()
        header = [line for line in lines if line.startswith(b"#")] or lines[:1]
        rows += [line for line in lines if line not in header]
    order = np.random.default_rng(0).permutation(len(rows)) if at_random else range(len(rows))
    paths = folder / "train", folder / "test"
    for first, path in enumerate(paths):
        path.write_bytes(b"\n".join([*header, *(rows[row] for row in sorted(order[first::2]))]))
    return paths


def forest_accuracy(name, train, test):
    """The peer, on the same features."""
    pipeline, codes = load_pipeline(name), OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)

    def examples(path, encode):
        chunks = [chunk for _, chunk in read_files(pipeline, [path])]
        batch = Batch.concatenate([chunk.batch for chunk in chunks])
        X = np.hstack([batch.numbers, encode(batch.categories.text())]) if pipeline.categories else batch.numbers
        return X, [pipeline.class_of(label) for chunk in chunks for label in chunk.labels]

    forest = RandomForestClassifier(random_state=0).fit(*examples(train, codes.fit_transform))
    return forest.score(*examples(test, codes.transform))


def accuracy(name, folder):
    at_random, state = name == "unsw-nb15", folder / "state"
    train, test = halves(SETS[name], at_random, folder)
    hullwatch("train", name, train, "--state", state)
    row = [name, *scores(name, test, "--state", state), percent(forest_accuracy(name, train, test))]
    split = "a random half" if at_random else "alternate rows"
    table(f"Trained on {split} and tested on the rest, in %:", ["Pipeline", *SCORE_NAMES, "Random forest"], [row])


def stream(folder):
    options = ["--state", folder / "empty", "--labels", 0.01, "--every", 1000, "--choose"]
    rows = [[choice, *scores("zeek", DATA / IOT, *options, choice)] for choice in ("random", "asked")]
    table("IoT-23 34-1 in the log's order, from an empty state, in %:", ["1% of labels", *SCORE_NAMES], rows)


def simulated(seed, count):
    simulator = Simulator(seed)
    for _ in range(count // 10_000):
        messages, _, labels = simulator.take(10_000, dict.fromkeys(ATTACKS, 0.01))
        yield from zip(map(json.loads, messages), labels, strict=True)


def first_day(folder):
    """A baseline from unlabelled calm traffic, then a new log of that traffic with each attack in turn."""
    log, state = folder / "conn.log", folder / "state"
    log.write_bytes(b"\n".join(Simulator(0).take(20_000)[0]))
    hullwatch("train", "zeek", log, "--state", state)
    simulator = Simulator(1)
    phases = {"Normal, the log's first 200": simulator.take(200), "Normal, the next 1,800": simulator.take(1800)}
    phases |= {"Normal, the next 20,000": simulator.take(20_000)}
    phases |= {attack: simulator.take(5000, {attack: 0.04}) for attack in ATTACKS}
    log.write_bytes(b"\n".join(message for messages, _, _ in phases.values() for message in messages))
    events = (json.loads(line)["event"] for line in hullwatch("classify", "zeek", log, "--state", state).splitlines())
    alerts, rows = {event["id"] for event in events if event["kind"] == "alert"}, []
    for name, (_, uids, labels) in phases.items():
        flagged = [
            uid in alerts for uid, label in zip(uids, labels, strict=True) if name not in ATTACKS or label == name
        ]
        rows.append([name, percent(np.mean(flagged))])
    table("Simulated traffic against a baseline with no labels:", ["Connections", "Flagged, %"], rows)


def write_json(path, records):
    with path.open("w") as file:
        file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def write_tsv(path, records):
    names, words = load_pipeline("zeek").records.columns, {"True": "T", "False": "F"}
    with path.open("w") as file:
        print("#fields", *names, sep="\t", file=file)
        for record in records:
            print(*(words.get(cell := str(record.get(name, "-")), cell) for name in names), sep="\t", file=file)


def write_scan(path, records):
    """The worst case for the windows' memory: no address comes twice."""
    addresses = ({"id.orig_h": str(IPv4Address(n)), "id.resp_h": str(IPv4Address(2**31 + n))} for n in range(2**30))
    write_json(path, map(dict.__or__, records, addresses))


def classified(path, state):
    """Wall seconds and peak megabytes. A small process in between keeps this one's memory out of the peak."""
    started = time.perf_counter()
    command = [sys.executable, "-c", PEAK, *HULLWATCH, "classify", "zeek", path, "--state", state]
    kilobytes = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return time.perf_counter() - started, kilobytes / 1024


def speed(folder):
    log, state, rows = folder / "conn.log", folder / "state", []
    write_json(log, (record | {"label": label} for record, label in simulated(0, 20_000)))
    hullwatch("train", "zeek", log, "--state", state)
    records = [record for record, _ in simulated(1, max(SIZES))]
    for title, write in (("TSV", write_tsv), ("JSON", write_json), ("JSON, every address new", write_scan)):
        for count in SIZES:
            write(log, records[:count])
            seconds, megabytes = classified(log, state)
            rows.append([title, f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{megabytes:.0f}"])
    started = time.perf_counter()
    with log.open() as lines, Path(os.devnull).open("w") as nowhere:
        nowhere.writelines(json.dumps(json.loads(line)) for line in lines)
    seconds = time.perf_counter() - started
    rows.append(
        [
            "Peer: `json.loads`, `json.dumps` and nothing else",
            f"{count:,}",
            f"{seconds:.1f}",
            f"{count / seconds:,.0f}",
            "–",
        ]
    )
    table("`hullwatch classify zeek`, start-up included:", ["Input", "Records", "Seconds", "A second", "Peak MB"], rows)


if __name__ == "__main__":
    parts = {name: partial(accuracy, name) for name in SETS} | {
        "stream": stream,
        "first-day": first_day,
        "speed": speed,
    }
    for part in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
