"""Floods: one service gets far more connections or packets than it can be meant to, from one source or from many."""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import NO_EVIDENCE, Evidence, Traffic, log_ratio

BURST_SECONDS, USUAL_SECONDS = 30.0, 6 * 3600.0
PAR_EMPTY = 500
PAR_COMPLETED = 3000
SURGE = 10
"""A busy server is no flood. Completed connections count only beyond so many times their usual rate."""
KNOWN_HOURS = 0.25
PACKETS_PER_CONNECTION = 20
FLOOD_PACKET_RATE = 500


class Floods:
    def __init__(self) -> None:
        self.tables = {"target": ProfileTable(1 << 18, {"totals": TOTALS, "burst": FADING, "usual": FADING})}

    def observe(self, traffic: Traffic) -> Iterator[Evidence]:
        targets = traffic.profile(self.tables["target"], "target")
        rows = targets.at.rows
        empty, packets, hours = traffic.empty[rows], traffic.packets[rows], traffic.hours[rows]
        torrent = empty & (packets > FLOOD_PACKET_RATE * (traffic.ends - traffic.starts)[rows].clip(min=1))
        weight = np.where(torrent, packets / PACKETS_PER_CONNECTION, 1.0) * traffic.counted[rows]
        burst = targets.fading("burst", traffic.starts, weight, BURST_SECONDS)
        earlier = targets.fading("usual", traffic.starts, weight, USUAL_SECONDS) - burst
        usual = earlier * BURST_SECONDS / (hours * 3600).clip(BURST_SECONDS, USUAL_SECONDS)
        size = np.where(empty, log_ratio(burst, PAR_EMPTY), log_ratio(burst - SURGE * usual, PAR_COMPLETED))
        evidence = np.where(size < 0, 6 * size, 2 * size)
        unknown = ~empty & (hours < KNOWN_HOURS)
        evidence[unknown] = NO_EVIDENCE
        calm = np.where(empty, burst < np.minimum(3 * usual, PAR_EMPTY / 10) + 1.5, (burst < 3 * usual + 1.5) | unknown)
        yield Evidence(targets, {"flood": evidence}, calm=calm)
