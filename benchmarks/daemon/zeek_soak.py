"""Twenty days of a large Zeek site with a decision each morning, to see memory level off."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from statistics import median

from benchmarks.daemon.bench import Bench, megabytes, watch
from benchmarks.site_log import DAY, json_lines, site_log
from hullwatch.config.loading import load_pipeline
from hullwatch.service.training.training_worker import IDLE_SECONDS
from tests.rig import Daemon, hullwatch

DAYS, DAILY, BASELINE = 20, 2_000_000, 20_000
STEP, PER_MESSAGE = 50_000, 250
DISMISSED = 5
PARTS = re.compile(rb'{"ts":([\d.]+),"uid":"(\w+)(".*?"id.resp_h":")([^"]+)(.*)')
RARE = 100
"""An outside address with fewer connections in a day is another one on each day."""


def zeek_soak(bench: Bench) -> Iterator[tuple[str, str]]:
    lines = list(json_lines(site_log(DAILY)))
    topic, trained = bench.zeek_site(lines[:BASELINE])
    uses = Counter(PARTS.fullmatch(line)[4] for line in lines)
    rare = {ip for ip, count in uses.items() if count < RARE and b"." in ip and not ip.startswith(b"10.")}
    with (
        bench.daemon_from("zeek", trained, "--topic", topic) as daemon,
        bench.producer(load_pipeline("zeek")) as producer,
    ):
        for day in range(DAYS):
            samples = []
            for first in range(0, DAILY, STEP):
                moved = [_on_day(line, day + 1, rare) for line in lines[first : first + STEP]]
                values = [b"\n".join(moved[at : at + PER_MESSAGE]) for at in range(0, STEP, PER_MESSAGE)]
                producer.send(topic, [None] * len(values), values)
                producer.finish()
                samples += (megabytes(daemon) for _ in watch(daemon, "verdicts_total", day * DAILY + first - STEP, 0.5))
            _decide(daemon)
            peak = max(samples, key=sum)
            yield (
                f"Up to {(day + 1) * DAILY:,} connections and {daemon.metric('model_swaps_total'):.0f} swaps",
                f"{sum(peak):,.0f} MB at most ({' + '.join(f'{each:.0f}' for each in peak)}), "
                f"and {median(map(sum, samples)):,.0f} in the median",
            )
        daemon.reaches("verdicts_total", DAYS * DAILY)
        time.sleep(IDLE_SECONDS + 60)
        yield "At rest, once the training process has ended", f"{sum(megabytes(daemon)):,.0f} MB"


def _on_day(line: bytes, day: int, rare: set[bytes]) -> bytes:
    start, uid, before, address, after = PARTS.fullmatch(line).groups()
    if address in rare:
        network, _, host = address.rpartition(b".")
        address = b"%b.%d" % (network, (int(host) + 23 * day) % 256)
    return b'{"ts":%.6f,"uid":"%b%02d%b%b%b' % (float(start) + day * DAY, uid, day, before, address, after)


def _decide(daemon: Daemon) -> None:
    """Confirm the worst incident that waits, and dismiss the mildest."""
    listed = hullwatch("incidents", "zeek", "--json", "--state", daemon.state).stdout.splitlines()
    worst, *others = (json.loads(line)["event"]["id"] for line in listed)
    hullwatch("confirm", "zeek", worst, "--state", daemon.state)
    hullwatch("dismiss", "zeek", *others[-DISMISSED:], "--state", daemon.state)
