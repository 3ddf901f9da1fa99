import argparse
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon.bench import TRAIN, Bench, Traffic
from benchmarks.daemon.edge import edge
from benchmarks.daemon.latency import correcting, latency, retraining
from benchmarks.daemon.learning import learning
from benchmarks.daemon.soak import soak
from benchmarks.daemon.throughput import nsl_kdd, zeek
from benchmarks.daemon.zeek_soak import zeek_soak
from tests.rig import Broker

PARTS = {
    part.__name__: part for part in (zeek, nsl_kdd, latency, retraining, correcting, learning, edge, soak, zeek_soak)
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--trained", type=Path, help="where to keep the `nsl-kdd` state folder from run to run")
    parser.add_argument("--rounds", type=int, default=3, help="for each backlog")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name, Broker((folder := Path(name)) / "kafka") as broker:
        bench = Bench(folder, broker, arguments.trained or folder / "trained", Traffic(TRAIN), arguments.rounds)
        print("| | Measured |\n|---|---|")
        for what, figure in chain.from_iterable(PARTS[part](bench) for part in arguments.parts):
            print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
