"""The history beside DuckDB on its files, and beside `zgrep` on the logs.

A million connections of merged captures, with generated names, are stored again and again with new ids and times, over
up to 30 days. Each search runs in a new process, and its time leaves out the imports.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from ipaddress import ip_network
from itertools import product
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hullwatch.data.addresses import Addresses
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.history.ecs_columns import ID, TIME, seconds_of
from hullwatch.store.history.parts import as_parquet, partition_of
from hullwatch.store.state import State
from tests.planting import DAY, HOUR, ZEEK

BASE_ROWS, CHECKPOINT_ROWS, INDICATORS = 1_000_000, 8192, 100_000
CONTROLLER, CONTROLLER_NAME = "203.0.113.9", "controller.example.org"
MOST_LOGS = 5
"""That `zgrep` reads. Each takes it as long as the last."""
BUILT, HOSTS_HOUR = "built.json", "A busy host's hour"
LETTERS = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", np.uint8)
SUMS = """
SELECT "source.ip", "destination.ip", coalesce("destination.domain", "dns.question.name"), "destination.port",
    epoch(min("@timestamp")), epoch(max("@timestamp")), count(*), sum("source.bytes"), sum("destination.bytes")
FROM read_parquet($files) WHERE {} GROUP BY ALL
"""
EITHER_END = '$address IN ("source.ip", "destination.ip")'
CONDITIONS = {
    ("address",): EITHER_END,
    ("name",): '$name IN ("destination.domain", "dns.question.name")',
    ("address", "since", "until"): f"""{EITHER_END} AND day = $since::TIMESTAMPTZ::DATE
        AND "@timestamp" >= $since::TIMESTAMPTZ AND "@timestamp" < $until::TIMESTAMPTZ""",
    ("text",): '"event.id" = $text',
}


def base_day(count: int, log: Path) -> Batch:
    """One connection in 10,000 goes to the controller. It also writes the log."""
    from benchmarks.site_log import json_lines, site_log, write_tsv
    from hullwatch.formats.decoders import decoder_for

    table = site_log(count)
    table.iloc[::10_000, table.columns.get_loc("id.resp_h")] = CONTROLLER
    write_tsv(table, plain := log.with_suffix(""))
    with plain.open("rb") as source, gzip.open(log, "wb", 6) as target:
        shutil.copyfileobj(source, target)
    lines, decoder = list(json_lines(table)), decoder_for(ZEEK, "records")
    parts = (lines[first : first + 50_000] for first in range(0, count, 50_000))
    batch = Batch.concatenate([decoder.decode(part, [None] * len(part)).batch for part in parts])
    flows, random = batch.flows, np.random.default_rng(0)
    names = Categorical.of(flows.destination_ip.text()).map(
        lambda address: CONTROLLER_NAME if address == CONTROLLER else f"host-{address.replace('.', '-')}.example.com"
    )
    asked = Categorical.of([f"www.site-{number}.example.net" for number in random.zipf(1.3, count) % 100_000])
    is_web = np.isin(flows.destination_port, (80, 443)) | names.equals(CONTROLLER_NAME)
    return batch.with_flows(domain=names.where(is_web), query=asked.where(flows.destination_port == 53))


def new_ids(random: np.random.Generator, count: int) -> NDArray[np.bytes_]:
    ids = LETTERS[random.integers(0, len(LETTERS), (count, 18), np.uint8)]
    ids[:, 0] = ord("C")
    return ids.view("S18").ravel()


def fill(state: State, base: Batch, copies: int) -> None:
    """The first copy is stored as a daemon that drains a backlog would store it. The others are made from its files."""
    from tests.histories import store

    random, flows, span = np.random.default_rng(0), base.flows, DAY // ceil(copies / 30)
    midnight, archiver = flows.start.min() // DAY * DAY, Archiver(state.history)
    start = (midnight + span * (flows.start - midnight) / DAY).round(6)
    batch = replace(base, ids=new_ids(random, len(base)).astype(np.dtypes.StringDType()))
    batch = batch.with_flows(start=start, end=start + flows.end - flows.start)
    for first in range(0, len(batch), 12 * CHECKPOINT_ROWS):
        store(state, batch.take(slice(first, first + 12 * CHECKPOINT_ROWS)), CHECKPOINT_ROWS, megabytes=1)
        archiver.step()
    tables = {part: state.history.read(part) for part in state.history.listing().parts}
    stamps = max(part.last for part in tables) - min(part.first for part in tables) + 1
    for copy, (part, table) in product(range(1, copies), tables.items()):
        later, earlier = int(copy * span), copy * stamps
        table = table.set_column(0, TIME, pc.add(table[TIME], timedelta(seconds=later)))
        table = table.set_column(1, ID, pa.array(new_ids(random, len(table))).cast(pa.string()))
        moved = replace(part, first=part.first - earlier, last=part.last - earlier)
        moved = replace(moved, start=part.start + later, end=part.end + later)
        state.history.local.write(replace(moved, partition=partition_of("", moved.day)), as_parquet([table]))


def build(folder: Path, connections: int) -> None:
    from hullwatch.text import moment
    from hullwatch.triage.history_search import Search, query_of

    base = base_day(min(connections, BASE_ROWS), folder / "conn.log.gz")
    with State(folder / "state", ZEEK, create=True) as state:
        fill(state, base, copies := round(connections / len(base)))
        uid = Search(ZEEK, state, query_of(CONTROLLER)).latest(1)[ID][0].as_py()
        host = commonest(base.flows.source_ip, 0.01)
        hour = seconds_of(Search(ZEEK, state, query_of(host)).latest(1, 1000))[0] // HOUR * HOUR
    since, until = (moment(each, "%Y-%m-%dT%H:%M:%SZ") for each in (hour, hour + HOUR))
    questions = {
        "Who talked to a rare address": {"address": CONTROLLER},
        "… to a popular one": {"address": commonest(base.flows.destination_ip, 0.01)},
        "… to a name": {"name": CONTROLLER_NAME},
        HOSTS_HOUR: {"address": host, "since": since, "until": until},
        "… and its whole history": {"address": host},
        "A uid": {"text": uid},
    }
    (folder / BUILT).write_text(json.dumps({"copies": copies, "questions": questions}))


def by_hullwatch(folder: Path, fields: dict[str, str]) -> Callable[[], int]:
    from hullwatch.triage.history_search import Search, query_of

    def ask() -> int:
        with State(folder, ZEEK) as state:
            return Search(ZEEK, state, query_of(**fields)).talkers(50).records

    return ask


def by_host_page(folder: Path, fields: dict[str, str]) -> Callable[[], int]:
    from hullwatch.triage.host_period import host_search, new_pairs

    def ask() -> int:
        with State(folder, ZEEK) as state:
            talkers = (search := host_search(ZEEK, state, *fields.values())).talkers(50)
            new_pairs(state, search, fields["address"], talkers.pairs)
            return talkers.records

    return ask


def by_duckdb(folder: Path, fields: dict[str, str]) -> Callable[[], int]:
    from tests.histories import duck

    (db := duck()).execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    query, values = SUMS.format(CONDITIONS[tuple(fields)]), fields | {"files": f"{folder}/history/*/*/*.parquet"}
    return lambda: sum(row[6] for row in db.execute(query, values).fetchall())


def indicators() -> list[str]:
    addresses = (f"198.19.{n // 256}.{n % 256}" for n in range(INDICATORS // 2 - 1))
    return [CONTROLLER, *addresses, *(f"listed-{n}.example" for n in range(INDICATORS // 2))]


def by_lookback(folder: Path, fields: dict[str, str]) -> Callable[[], int]:
    from hullwatch.service.lookback import contacts

    entries = [Indicator(each, ip_network(each) if each[0].isdigit() else None) for each in indicators()]

    def ask() -> int:
        with State(folder, ZEEK) as state:
            return len(contacts(state.history, ThreatLists([("new.txt", entries)])))

    return ask


ASKERS = {each.__name__: each for each in (by_hullwatch, by_host_page, by_duckdb, by_lookback)}


def measured(asker: Callable[..., object], folder: Path, fields: dict[str, str], rounds: int) -> tuple[int, str]:
    """The number of connections found, and the median time with the highest memory."""
    command = [sys.executable, "-m", "benchmarks.history", "--ask", json.dumps([asker.__name__, str(folder), fields])]
    counts, seconds, megabytes = np.array([json.loads(subprocess.check_output(command)) for _ in range(rounds)]).T
    return int(counts[0]), f"{np.median(seconds):.2f} s, {megabytes.max():.0f} MB"


def answer(name: str, folder: str, fields: dict[str, str]) -> None:
    import pandas  # noqa: F401 (PyArrow and DuckDB import it at their first use.)

    ask, began = ASKERS[name](Path(folder), fields), time.perf_counter()
    count, seconds = ask(), time.perf_counter() - began
    # `ru_maxrss` would count the parent's memory at the fork.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([count, seconds, int(peak) / 1024]))


def commonest(addresses: Addresses, share: float) -> str:
    """The address whose share of the connections is nearest to this one."""
    _, first, counts = np.unique(addresses.keys, return_index=True, return_counts=True)
    return addresses[first[[np.abs(counts / len(addresses) - share).argmin()]]].tolist()[0]


def in_the_daemon(folder: Path) -> None:
    """It follows a log that gets one record at a time, and then its threat list grows."""
    from tests import planting
    from tests.histories import found_ids
    from tests.rig import Daemon

    log, listed = folder.with_name("live.log"), folder.with_name("listed.txt")
    lines = [line + b"\n" for line in planting.zeek_lines(planting.merged(planting.browsing(20, 20_000)))]
    log.write_bytes(b"".join(lines[:500]))
    listed.write_text("unseen.example\n")
    settings = "baseline.connections=200", "baseline.every=1e9", "output.publish=all"
    settings += (f"network.threat_lists=['{listed}']",)
    daemon, unsent = Daemon("zeek", folder, "--follow", log, *(f"--set={each}" for each in settings)), iter(lines[500:])

    def latency() -> float:
        time.sleep(np.random.uniform(0, 0.1))
        size, began = daemon.output_file.stat().st_size, time.perf_counter()
        with log.open("ab") as file:
            file.write(next(unsent))
        while daemon.output_file.stat().st_size == size and daemon.process.poll() is None:
            time.sleep(0.001)
        return time.perf_counter() - began

    with daemon, State(folder, ZEEK) as state:
        daemon.until(lambda: len(daemon.verdicts()) == 500 and "Looked back" in daemon.log(), 600)
        before, during, began = [latency() for _ in range(50)], [], time.perf_counter()
        daemon.until(lambda: len(found_ids(state, since="2026-01-01")) == 550)
        print(f"A connection could be found {time.perf_counter() - began:.1f} s after its verdict.")
        listed.write_text("\n".join(indicators()))
        began = time.perf_counter()
        while daemon.log().count("Looked back") < 2:
            during.append(latency())
        print(f"The daemon looked back within {time.perf_counter() - began:.1f} s of its list's change.")
    for when, each in (("Before", before), ("Meanwhile", during)):
        print(f"{when} a verdict took {1e3 * np.median(each):.0f} ms, and at most {1e3 * max(each):.0f} ms.")


def report(folder: Path, rounds: int) -> None:
    built, state = json.loads((folder / BUILT).read_text()), folder / "state"
    with State(state, ZEEK) as opened:
        parts = opened.history.listing().parts
    count, size = sum(part.rows for part in parts), sum(part.size for part in parts)
    print(f"{count:,} connections in {len(parts)} files, {size / count:.1f} bytes each.\n")
    for path in state.glob("history/*/*/*"):  # Into the page cache.
        path.read_bytes()
    print("| Question | Connections found | Hullwatch | DuckDB |\n|---|---|---|---|")
    for what, fields in built["questions"].items():
        (found, own), (expected, peer) = (measured(asker, state, fields, rounds) for asker in (by_hullwatch, by_duckdb))
        if found != expected:
            sys.exit(f"{what}: Hullwatch found {found:,} connections, and DuckDB {expected:,}.")
        print(f"| {what} | {found:,} | {own} | {peer} |", flush=True)
    found, own = measured(by_host_page, state, built["questions"][HOSTS_HOUR], rounds)
    print(f"| The host's hour with its new destinations marked | {found:,} | {own} | |")
    found, own = measured(by_lookback, state, {}, 1)
    print(f"| Looking back for {INDICATORS:,} indicators | {found:,} | {own} | |")
    logs, began = [folder / "conn.log.gz"] * min(built["copies"], MOST_LOGS), time.perf_counter()
    subprocess.run(["zgrep", "-cF", f"\t{CONTROLLER}\t", *logs], check=True, capture_output=True)
    each = (time.perf_counter() - began) / len(logs)
    print(f"\n`zgrep` takes {each:.2f} s for each copy's log, so {each * built['copies']:.0f} s for all.", flush=True)
    with TemporaryDirectory(dir=folder) as scratch:  # The daemon changes its folder.
        with State(own_state := Path(scratch, "state"), ZEEK, create=True):
            shutil.copytree(state / "history", own_state / "history", copy_function=os.link)
        in_the_daemon(own_state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "connections", nargs="?", type=int, default=100_000_000, help="each takes about 25 bytes of disk"
    )
    parser.add_argument("--rounds", type=int, default=3, help="for each search; with 0, the history is only built")
    parser.add_argument("--keep", type=Path, help="a folder for the history. One that it already holds is measured.")
    parser.add_argument("--ask", type=json.loads, help=argparse.SUPPRESS)
    if (arguments := parser.parse_args()).ask:
        return answer(*arguments.ask)
    with TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        if not (folder / BUILT).exists():
            if any(folder.iterdir()):
                sys.exit(f"{folder}: it holds no whole history. Empty it, or name another.")
            build(folder, arguments.connections)
        return report(folder, arguments.rounds) if arguments.rounds else None


if __name__ == "__main__":
    main()
