"""Intrusions planted in a day of 40 hosts: the four benign captures, each at ten addresses and shifted in time."""

from dataclasses import replace

import numpy as np

from benchmarks.hunting.captures import BENIGN, ends_of, hunted, peer, rank
from benchmarks.papers.results import table
from hullwatch.data.addresses import Addresses
from hullwatch.data.batch import Batch
from hullwatch.profiles.home import directions
from tests import planting
from tests.planting import DAY, HOUR, MIDNIGHT, ZEEK

COPIES = 10
BEACONS = ((10, 0.0), (30, 0.5), (60, 0.2), (300, 0.5), (900, 0.0), (900, 0.5))


def office(names, seed, hosts=COPIES):
    random, parts = np.random.default_rng(seed), []
    for network, capture in enumerate(BENIGN):
        batch = capture.read(names)
        flows = batch.flows
        own = directions(flows, capture.home).equals("outbound") & (flows.start < flows.start.min() + DAY)
        flows = flows.take(own)
        for host in range(hosts):
            start = MIDNIGHT + (flows.start - flows.start.min() + random.uniform(0, DAY)) % DAY
            source = Addresses.of([f"10.{network}.0.{10 + host}"])[np.zeros(len(flows), int)]
            unmarked = np.full(len(flows), np.nan)
            moved = replace(flows, start=start, end=start + flows.end - flows.start, source_ip=source)
            moved = replace(moved, source_local=unmarked, destination_local=unmarked)
            parts.append(replace(Batch.unset(ZEEK, [f"{network}.{host}-{n}" for n in range(len(flows))]), flows=moved))
    return parts


def beacons(seed, names):
    return {
        f"Beacon, {period} s ± {jitter:.0%}": planting.beacon(
            f"10.{n % 4}.0.{10 + n}", f"203.0.113.{n + 1}", period, jitter, seed=seed + n, name=f"beacon{n}"
        )
        for n, (period, jitter) in enumerate(BEACONS)
    }


def others(seed, names):
    servers = [f"10.9.0.{n}" for n in range(1, 61)]
    return {
        "Exfiltration, 100 MB in 3 hours": planting.upload("10.0.0.11", "203.0.113.20", 100, 40, start=9 * HOUR),
        "Tunnel, 2,000 queries": planting.tunnel(
            "10.1.0.12", "10.9.0.53", "example.net" * names, 2000, 10, start=6 * HOUR
        ),
        "Scan, a host every 5 minutes": planting.scan("10.2.0.13", servers, [445], 300, start=3 * HOUR),
        "Spraying, a login every 2 minutes": planting.logins("10.3.0.14", servers[:30], 2, 120, start=12 * HOUR),
    }


def planted(seeds=(1, 2, 3)):
    rows = {}
    for names in (True, False):
        for seed in seeds:
            background = office(names, seed)
            for plant in (beacons, others):
                intrusions = plant(seed, names)
                batch = planting.merged(*background, *intrusions.values())
                incidents, peers = hunted(ZEEK, batch), [each[1:] for each in peer(ZEEK, batch)]
                for title, intrusion in intrusions.items():
                    source, destinations = (
                        intrusion.flows.source_ip.tolist()[0],
                        set(intrusion.flows.destination_ip.tolist()),
                    )
                    wanted = source, destinations.pop() if len(destinations) == 1 else ""
                    cells = rows.setdefault((title, "folder" if names else "conn"), ([], []))
                    cells[0].append(f"{rank(ends_of(incidents), *wanted) or '-'} of {len(incidents)}")
                    cells[1].append(f"{rank(peers, *wanted) or '-'} of {len(peers)}" if plant is beacons else "")
    cells = [[*key, ", ".join(ours), ", ".join(filter(None, peers))] for key, (ours, peers) in rows.items()]
    table("A day of 40 hosts", ["Planted", "Read", "Rank, for each seed", "RITA's rank"], cells)
