"""`hullwatch hunt` beside what a notebook would do, each as a whole process."""

import lzma
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from benchmarks import DATA
from benchmarks.papers.results import table
from benchmarks.site_log import json_lines, site_log, write_tsv
from tests.formats.samples import CONN
from tests.rig import COMMAND

CONNECTIONS, ROUNDS = 500_000, 3
FOREST = f"""
import sys, numpy as np, pandas as pd
from sklearn.ensemble import IsolationForest
numbers = "id.resp_p duration orig_bytes resp_bytes orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes".split()
words = ["proto", "service", "conn_state"]
log = pd.read_csv(sys.argv[1], sep="\\t", comment="#", names={list(CONN)}, usecols=numbers + words, na_values="-")
X = np.column_stack([np.log1p(log[numbers].fillna(0)), *(pd.factorize(log[name])[0] for name in words)])
IsolationForest(random_state=0).fit(X[:20_000]).predict(X)
"""
LOADS = """
import json, sys
for path in sys.argv[1:]:
    for line in open(path):
        json.loads(line)
"""


def compile_package(python=sys.executable):
    """As pip does on installing, and did for the peers. A checkout may lack the bytecode."""
    code = "import compileall, hullwatch; compileall.compile_dir(hullwatch.__path__[0], quiet=1)"
    subprocess.run([python, "-c", code], check=True)


def speed():
    compile_package()
    with TemporaryDirectory() as folder:
        tsv, json, tenth = (Path(folder, name) for name in ("conn.log", "conn.json", "tenth.log"))
        write_tsv(log := site_log(CONNECTIONS), tsv)
        json.write_bytes(b"\n".join([*json_lines(log), b""]))
        write_tsv(site_log(CONNECTIONS // 10), tenth)
        day = _hunt(DATA / "captures" / "comfoo")
        for warming in (day, _hunt(json)):  # Fills Numba's cache.
            seconds_of(warming)
        runs = {
            f"`hunt`, {CONNECTIONS:,} connections as TSV": _hunt(tsv),
            "`read_csv` and `IsolationForest`": [sys.executable, "-c", FOREST, tsv],
            "`hunt`, the same as JSON": _hunt(json),
            "A `json.loads` loop": [sys.executable, "-c", LOADS, json],
            "`hunt`, a tenth as many as TSV": _hunt(tenth),
            "`hunt`, a day of one host with its names": day,
        }
        seconds = np.median([[seconds_of(command) for command in runs.values()] for _ in range(ROUNDS)], axis=0)
    rows = [(name, f"{wall:.2f}", f"{cpu:.2f}") for name, (wall, cpu) in zip(runs, seconds, strict=True)]
    table(f"The median of {ROUNDS} rounds", ["", "Seconds", "CPU seconds"], rows)
    as_tsv, forest, as_json, loads, small, _ = seconds[:, 0]
    ratios = [f"{ratio:.2f}×" for ratio in (forest / as_tsv, loads / as_json, as_tsv / small)]
    table("Ratios", ["TSV, the peer's speed", "JSON, the peer's speed", "Ten times the input, the time"], [ratios])


def all_logs(copies=6):
    """The generated clinic's three days with all their logs, again and again with later times and other ids."""
    compile_package()
    with TemporaryDirectory() as folder:
        count = 0
        for source in (DATA / "sites" / "clinic").iterdir():
            records = list(map(msgspec.json.decode, lzma.decompress(source.read_bytes()).splitlines()))
            with Path(folder, source.stem).open("wb") as file:
                file.writelines(_later(record, copy) for copy in range(copies) for record in records)
            count += copies * len(records)
        runs = _hunt(folder), [sys.executable, "-c", LOADS, *Path(folder).iterdir()]
        seconds_of(runs[0])  # Fills Numba's cache.
        hunt, loads = np.median([[seconds_of(command) for command in runs] for _ in range(ROUNDS)], axis=0)
    rows = [(name, f"{wall:.2f}", f"{cpu:.2f}") for name, (wall, cpu) in (("`hunt`", hunt), ("`json.loads`", loads))]
    table(f"{count:,} records, at {loads[0] / hunt[0]:.2f}× the peer's speed", ["", "Seconds", "CPU seconds"], rows)


def _later(record, copy):
    changes = {"ts": record["ts"] + copy * 3 * 86_400} | ({"uid": f"{record['uid']}{copy}"} if "uid" in record else {})
    return msgspec.json.encode(record | changes) + b"\n"


def _hunt(path):
    return [*COMMAND, "hunt", "zeek", path]


def seconds_of(command):
    """By the clock, and of CPU time."""
    began, used = time.monotonic(), _children_cpu()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began, _children_cpu() - used


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
