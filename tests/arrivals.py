"""A generated day with an attack of each kind, and the ways in which its records can arrive."""

from dataclasses import replace
from functools import cache

import numpy as np

from hullwatch.data.batch import Batch
from hullwatch.incidents.incident import MEDIUM
from tests import planting
from tests.hunts import hunted
from tests.planting import DAY, HOUR, beacon, browsing, connections, merged

SERVERS = [f"10.9.0.{n}" for n in range(1, 61)]


@cache
def attacked_day(seed=0):
    random = np.random.default_rng(seed)
    clients = [f"198.51.100.{n % 250}" for n in range(9000)]
    day = merged(
        browsing(20, 6000, seed=seed),
        beacon("10.1.0.7", "203.0.113.9", 60, 0.3, seed=seed),
        beacon("10.1.0.9", "203.0.113.10", 5, 0.1, length=3 * HOUR, seed=seed, name="fast"),
        beacon("10.1.0.11", "203.0.113.12", 60, 0.2, seed=seed, name="unanswered", sent=60, received=0),
        beacon("10.1.0.14", "203.0.113.14", 20, 0.2, length=3 * HOUR, seed=seed, name="waiting"),
        connections("commands", 3 * HOUR + np.cumsum(random.lognormal(2, 2, 60)), "10.1.0.14", "203.0.113.14"),
        planting.scan("10.1.0.1", SERVERS, range(1, 41), 1, start=HOUR),
        planting.scan("10.1.0.12", SERVERS, [445], 300, name="slow scan"),
        planting.logins("10.1.0.2", SERVERS, 2, 60, start=5 * HOUR),
        planting.logins("10.1.0.6", SERVERS[:1], 1000, 40, start=3 * HOUR, name="slow guessing"),
        planting.upload("10.1.0.3", "203.0.113.20", 200, 30),
        planting.tunnel("10.1.0.4", "10.9.0.53", "example.net", 500, 10, start=2 * HOUR),
        planting.flood("10.9.0.2", 10_000, 300, start=13 * HOUR),
        connections("surge", 15 * HOUR + np.arange(9000) / 300, clients, "10.9.0.3"),
        connections("visits", random.uniform(0, DAY, 3000), clients[:3000], "10.9.0.3"),
    )
    return day.with_flows(source_port=random.integers(32_768, 61_000, len(day)).astype(float))


def shuffled(batch, seconds, seed=0):
    return batch.take(np.argsort(batch.flows.end + np.random.default_rng(seed).uniform(0, seconds, len(batch))))


def shifted(batch, seconds, sensor="second"):
    """As a sensor with its own ids and its own clock writes it."""
    moved = batch.with_flows(start=batch.flows.start + seconds, end=batch.flows.end + seconds)
    return replace(moved, ids=np.strings.add(sensor, batch.ids))


def interleaved(*batches, block=1):
    """Each keeps its order, and they end together."""
    progress = np.concatenate([np.arange(len(batch)) // block * block / len(batch) for batch in batches])
    return Batch.concatenate(batches).take(np.argsort(progress, kind="stable"))


def by_subject(batch):
    """The raised incidents, by what they are about."""
    incidents = [each for each in hunted(batch) if each.severity >= MEDIUM]
    found = {(each.kind, each.source, each.destination, each.port): each for each in incidents}
    assert len(found) == len(incidents)
    return found


def each_of(incidents, name):
    return {subject: getattr(incident, name) for subject, incident in incidents.items()}
