import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon.bench import TRAIN, Bench, Traffic
from benchmarks.daemon.edge import edge
from benchmarks.daemon.latency import correcting, latency, retraining
from benchmarks.daemon.learning import learning
from benchmarks.daemon.soak import soak
from benchmarks.daemon.throughput import throughput
from tests.rig import COMMAND, Broker

PARTS = {part.__name__: part for part in (throughput, latency, retraining, correcting, learning, edge, soak)}


def timed(*arguments: object) -> tuple[float, float]:
    """A command's seconds and its peak memory in megabytes."""
    began = time.monotonic()
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"hullwatch {arguments[0]} failed")
    return time.monotonic() - began, usage.ru_maxrss / 1000


def commands(folder: Path, trained: Path) -> Iterator[tuple[str, str]]:
    yield "`hullwatch --help`, the median of five", f"{sorted(timed('--help')[0] for _ in range(5))[2]:.2f} s"
    fixed = ("--set=train.C=32", "--set=train.gamma=2")
    for what, arguments in (("at C = 32 and γ = 2", (folder / "fixed", *fixed)), ("with model selection", (trained,))):
        seconds, megabytes = timed("train", "nsl-kdd", TRAIN, "--state", *arguments)
        yield f"`hullwatch train` on KDDTrain+, {what}", f"{seconds:.0f} s, {megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--trained", type=Path, help="a state folder to start from; it is trained if it is missing")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        trained = arguments.trained or folder / "trained"
        print("| | Measured |\n|---|---|")
        for what, figure in () if trained.exists() else commands(folder, trained):
            print(f"| {what} | {figure} |", flush=True)
        with Broker(folder / "kafka") as broker:
            bench = Bench(folder, broker, trained, Traffic(TRAIN))
            for what, figure in chain.from_iterable(PARTS[part](bench) for part in arguments.parts):
                print(f"| {what} | {figure} |", flush=True)


main()
