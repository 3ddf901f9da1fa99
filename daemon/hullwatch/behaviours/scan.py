"""Scans across a host's ports, across hosts on one port, and across the home network in any order.

Each is a threshold random walk over a source's first contacts (Jung, Paxson, Berger and Balakrishnan, 2004): those
that carry nothing step up, and those that carry data step down. A walk fades over a day, so a slow scan adds up too.
"""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING, fading_sums
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import BACKGROUND, OUTSIDER, Evidence, Traffic, log_ratio
from hullwatch.data.arrays import Floats

SUCCESS = -2.0
MEMORY_SECONDS = 86_400.0
PAR_PORTS = 25
PAR_HOME_HOSTS = 25
PAR_OUTSIDE_HOSTS = 100
"""Browsers and peer-to-peer programs leave many connections to the outside unused or unanswered."""
PAR_SWEEP, SWEEP_SECONDS = 35, 3600


class Scans:
    def __init__(self) -> None:
        self.tables = {
            "contacts": ProfileTable(1 << 20, {}),
            "ports": ProfileTable(1 << 17, {"totals": TOTALS}),
            "hosts": ProfileTable(1 << 17, {"totals": TOTALS}),
            "sweep": ProfileTable(1 << 16, {"totals": TOTALS, "walk": FADING}),
            "ports walk": ProfileTable(1 << 18, {"walk": FADING}),
            "hosts walk": ProfileTable(1 << 18, {"walk": FADING}),
        }

    def observe(self, traffic: Traffic) -> Iterator[Evidence]:
        taken = traffic.unicast & traffic.counted & traffic.unclaimed
        contacts = traffic.locate(self.tables["contacts"], taken, traffic.source, traffic.destination, traffic.port)
        first = np.zeros(len(taken), bool)
        first[contacts.rows] = contacts.fresh
        steps = np.where(traffic.probe, 1.0, SUCCESS) * first
        sweeps = traffic.profile(self.tables["sweep"], "sweep")  # Now, so that it counts what the others will claim.
        par_hosts = np.where(traffic.outbound, PAR_OUTSIDE_HOSTS, PAR_HOME_HOSTS)
        for subject, line, par in (("ports", traffic.destination, PAR_PORTS), ("hosts", traffic.port, par_hosts)):
            walks, walk = self.tables[f"{subject} walk"], np.zeros(len(taken))
            # Among a host's ports, an open one is no sign of innocence: it is what the scanner looks for.
            stepping = taken & (traffic.probe | (first & (subject == "hosts")))
            at = traffic.locate(walks, stepping, traffic.source, line, traffic.internal)
            times = traffic.starts[at.rows]
            walk[at.rows] = fading_sums(walks["walk"], at.slots, at.fresh, times, steps[at.rows], MEMORY_SECONDS, 0.0)
            probes = traffic.profile(self.tables[subject], subject)  # type: ignore[arg-type]
            rows = probes.at.rows
            evidence = _evidence((walk / par)[rows])
            outside = np.minimum(np.maximum(evidence + OUTSIDER, np.minimum(evidence, OUTSIDER)), BACKGROUND)
            evidence = np.where(traffic.from_home[rows], evidence, outside)
            yield Evidence(probes, {"scan": evidence}, {"tried": walk[rows]})
        tried = sweeps.fading("walk", traffic.starts, steps[sweeps.at.rows], SWEEP_SECONDS)
        yield Evidence(sweeps, {"scan": _evidence(tried / PAR_SWEEP)}, {"tried": tried}, calm=tried < 1.001)


def _evidence(walk: Floats) -> Floats:
    """It rises steeply until a little past par, and slowly after."""
    size = log_ratio(walk, 1)
    return np.minimum(4 * size, 1.5 * size + 1.5)
