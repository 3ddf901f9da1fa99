"""Scans across a host's ports, across hosts on one port, and across the home network in any order.

Each is a threshold random walk over a source's first contacts (Jung, Paxson, Berger and Balakrishnan, 2004): those
that carry nothing step up, and those that carry data step down. A walk fades over a day, so a slow scan adds up too.
"""

from collections.abc import Iterator

import numpy as np

from hullwatch.behaviours.fading import FADING, HOST_MEMORY_SECONDS, fading_sums
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Traffic
from hullwatch.behaviours.weights import BACKGROUND, count_evidence

SUCCESS_STEP = -2.0
THRESHOLD = 25
OUTSIDE_HOSTS_THRESHOLD = 100
"""Browsers and peer-to-peer programs leave many connections to the outside unused or unanswered."""
SWEEP_SECONDS = 3600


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
        steps = np.where(traffic.probe, 1.0, SUCCESS_STEP) * first
        sweeps = traffic.profile(self.tables["sweep"], "sweep")  # Now, so that it counts what the others will claim.
        across_hosts = np.where(traffic.outbound, OUTSIDE_HOSTS_THRESHOLD, THRESHOLD)
        for subject, fixed in (("ports", traffic.destination), ("hosts", traffic.port)):
            walks, walk = self.tables[f"{subject} walk"], np.zeros(len(taken))
            # Among a host's ports, an open one does not step down: it is what the scanner looks for.
            stepping = taken & (traffic.probe | (first & (subject == "hosts")))
            at = traffic.locate(walks, stepping, traffic.source, fixed, traffic.internal)
            times, terms = traffic.starts[at.rows], steps[at.rows]
            walk[at.rows] = fading_sums(walks["walk"], at.slots, at.fresh, times, terms, HOST_MEMORY_SECONDS, 0.0)
            probes = traffic.profile(self.tables[subject], subject)  # type: ignore[arg-type]
            rows = probes.at.rows
            evidence = count_evidence(walk[rows], across_hosts[rows] if subject == "hosts" else THRESHOLD)
            evidence = np.where(traffic.from_home[rows], evidence, np.minimum(evidence, BACKGROUND))
            yield Evidence(probes, {"scan": evidence}, {"tried": walk[rows]})
        tried = sweeps.fading("walk", traffic.starts, steps[sweeps.at.rows], SWEEP_SECONDS)
        yield Evidence(sweeps, {"scan": count_evidence(tried, THRESHOLD)}, {"tried": tried}, restart=tried < 1.001)
