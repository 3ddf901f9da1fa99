"""`classify` on 20 rows, beside an older release: `python -m benchmarks.hunting.start VIRTUAL_ENVIRONMENT`."""

import gzip
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import DATA
from benchmarks.hunting.speed import compile_package, seconds_of
from benchmarks.papers.results import table
from benchmarks.site_log import site_log, write_tsv

ROWS, TRAINING_ROWS, ROUNDS = 20, 3000, 9


def start(older):
    pythons, rows = (sys.executable, Path(older, "bin", "python").absolute()), []
    for python in pythons:
        compile_package(python)
    with TemporaryDirectory() as folder:
        for pipeline, write in (("zeek", _write_zeek), ("nsl-kdd", _write_kdd)):
            write(training := Path(folder, "training"), TRAINING_ROWS)
            write(few := Path(folder, "few"), ROWS)
            runs = []
            for number, python in enumerate(pythons):
                command, state = (python, "-m", "hullwatch"), ("--state", Path(folder, f"{pipeline}-{number}"))
                subprocess.run([*command, "train", pipeline, training, *state], check=True, capture_output=True)
                runs.append([*command, "classify", pipeline, few, *state])
                seconds_of(runs[-1])  # Fills Numba's cache.
            ours, theirs = np.median([list(map(seconds_of, runs)) for _ in range(ROUNDS)], axis=0)
            rows.append([pipeline, *(f"{each:.2f}" for each in (*ours, *theirs)), f"{ours[0] / theirs[0]:.2f}×"])
    header = ["Pipeline", "Seconds", "CPU seconds", "The older's seconds", "Its CPU seconds", "As long"]
    table(f"`classify` on {ROWS} rows, the median of {ROUNDS} rounds", header, rows)


def _write_zeek(path, count):
    write_tsv(site_log(count), path)


def _write_kdd(path, count):
    with gzip.open(DATA / "nsl-kdd" / "KDDTrain+.txt.gz") as file:
        path.write_bytes(b"".join(islice(file, count)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    start(sys.argv[1])
