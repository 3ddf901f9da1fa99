"""How long a site of 5,000 hosts goes unscored when its scorer is killed and its disk is gone."""

import argparse
import re
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from benchmarks.daemon.bench import megabytes
from benchmarks.papers.results import table
from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.engine import Engine
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.leases import Leases
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.topics import state_topics, stream_topics
from hullwatch.transport.offsets import REREAD
from tests import planting
from tests.rig import Broker, Daemon

HOSTS, NAMES, PIECE = 5000, 100_000, 50_000
TARGET_SECONDS = 30
CONTROLLER = "203.0.113.9"


def piece(number: int, count: int = PIECE) -> Batch:
    """Half an hour of generated browsing, and of a beacon."""
    start, length = number * 1800, 1800
    web = planting.browsing(HOSTS, count, length=length, sites=NAMES, seed=number, name=f"web{number}")
    web = web.with_flows(start=web.flows.start + start, end=web.flows.end + start)
    times = [start + 10 * step for step in range(length // 10)]
    return planting.merged(web, planting.connections(f"beacon{number}", times, "10.1.0.7", CONTROLLER))


def remember(folder: Path, pipeline: Pipeline, pieces: int) -> None:
    """The site's past, put through the engine without a broker."""
    with State(folder, pipeline, create=True) as state:
        engine, stored = Engine(pipeline), EngineStore(state)
        for number in range(pieces):
            engine.observe(piece(number))
            stored.save(engine, engine.updates())


def measure(folder: Path, broker: Broker, pieces: int) -> float:
    settings = [f"name=takeover-{token_hex(3)}", "baseline.every=1000000000"]
    pipeline = load_pipeline("zeek", settings)
    (records,), (state_topic,) = pipeline.streams.values(), state_topics(pipeline)
    Cluster(broker.address, pipeline.kafka).ensure(stream_topics(pipeline, ()))
    remember(folder / "old", pipeline, pieces)

    def daemon(name: str, role: str) -> Daemon:
        options = (f"--set={each}" for each in settings)
        return Daemon("zeek", folder / name, "--brokers", broker.address, "--role", role, *options)

    def send(batch: Batch) -> int:
        broker.send(records, [(None, line) for line in planting.zeek_lines(batch)])
        return len(batch)

    def topic_bytes() -> int:
        return sum(each.stat().st_size for each in (broker.folder / "data" / f"{state_topic}-0").glob("*.log"))

    def is_sent() -> bool:
        with State(old.state) as state:
            return any(each.offset > each.epoch for each in Leases(state.recent_db).held())

    def check_ins() -> int:
        with State(trainer.state) as state:
            return sum(each.connections for each in state.incidents.find(IncidentFilter(CONTROLLER, kinds=["beacon"])))

    with ExitStack() as stack:
        trainer, old = (stack.enter_context(daemon(*each)) for each in (("trainer", "trainer"), ("old", "scorer")))
        old.until(is_sent, 300)
        whole, count = topic_bytes(), send(piece(pieces, REREAD))  # So that a takeover has as much to read again.
        old.reaches("verdicts_total", count, 300)
        new = stack.enter_context(daemon("new", "scorer"))
        new.until(lambda: "Standing by" in new.log(), 300)
        old.ready()
        time.sleep(3)
        size, killed = topic_bytes(), time.monotonic()
        old.kill()
        shutil.rmtree(old.state)
        send(piece(pieces + 1, 100))
        new.until(lambda: check_ins() == (pieces + 2) * 180, 300)  # Never, unless the memory has come along.
        seconds, memory = time.monotonic() - killed, sum(megabytes(new))
        (loading,) = re.findall(r"with its memory, in ([\d.]+) s", new.log())
    sizes = f"{whole / 1e6:,.0f}", f"{(size - whole) / count:,.0f}"
    table(
        f"{HOSTS:,} hosts",
        [
            "Connections",
            "State, MB",
            "Bytes a further connection",
            "Reading the state, s",
            "Kill to incident, s",
            "Scorer, MB",
        ],
        [[f"{pieces * PIECE:,}", *sizes, loading, f"{seconds:.1f}", f"{memory:,.0f}"]],
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Exits with 1 if it takes over {TARGET_SECONDS} s.")
    parser.add_argument("--connections", type=int, default=2_400_000, help="that the site has seen before")
    pieces = max(parser.parse_args().connections // PIECE, 1)
    with TemporaryDirectory() as scratch, Broker(Path(scratch, "broker")) as broker:
        sys.exit(measure(Path(scratch), broker, pieces) > TARGET_SECONDS)


if __name__ == "__main__":
    main()
