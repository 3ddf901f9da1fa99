"""Floods: one service gets far more connections or packets than it can be meant to, from one source or from many."""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, count_evidence

BURST_SECONDS, USUAL_SECONDS = 30.0, 6 * 3600.0
EMPTY_THRESHOLD, COMPLETED_THRESHOLD = 500, 3000
SURGE = 10
"""A busy server is no flood. Completed connections count only beyond so many times their usual rate."""
KNOWN_HOURS = 0.25
"""Until then no usual rate is known."""
FLOOD_PACKET_RATE, PACKETS_PER_CONNECTION = 500, 20
"""An unanswered flow with more packets a second counts as a connection for each so many."""


class Floods:
    def __init__(self) -> None:
        self.tables = {"target": ProfileTable(1 << 18, {"totals": TOTALS, "burst": FADING, "usual": FADING})}

    def observe(self, traffic: Traffic) -> Iterator[Evidence]:
        targets = traffic.profile(self.tables["target"], "target")
        rows = targets.at.rows
        empty, packets, hours = traffic.empty[rows], traffic.packets[rows], traffic.hours[rows]
        rapid = empty & (packets > FLOOD_PACKET_RATE * (traffic.ends - traffic.starts)[rows].clip(min=1))
        weight = np.where(rapid, packets / PACKETS_PER_CONNECTION, 1.0) * traffic.counted[rows]
        burst = targets.fading("burst", traffic.starts, weight, BURST_SECONDS)
        earlier = targets.fading("usual", traffic.starts, weight, USUAL_SECONDS) - burst
        usual = earlier * BURST_SECONDS / (hours * 3600).clip(BURST_SECONDS, USUAL_SECONDS)
        surplus = np.where(empty, burst, burst - SURGE * usual)
        evidence = count_evidence(surplus, np.where(empty, EMPTY_THRESHOLD, COMPLETED_THRESHOLD))
        unknown = ~empty & (hours < KNOWN_HOURS)
        evidence[unknown] = NO_EVIDENCE
        restart = unknown | (burst < np.minimum(3 * usual, np.where(empty, EMPTY_THRESHOLD / SURGE, np.inf)) + 1.5)
        yield Evidence(targets, {"flood": evidence}, restart=restart)
