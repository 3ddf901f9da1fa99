"""What the SVMs flag, gathered like a behaviour: connections of a class that labels taught, and those unlike any."""

import numpy as np

from hullwatch.behaviours.fading import FADING, HOST_MEMORY_SECONDS
from hullwatch.behaviours.home import at_home
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.subjects import mix, text_key
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Profiled, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, OPENS, log_ratio
from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical

BURST_SECONDS = 600
ANOMALIES_THRESHOLD = 200
FROM_OUTSIDE = -0.5
"""The most evidence in unusual connections to a public address. The Internet always has something new to send."""
PAR_IN_BEHAVIOUR = 2.5
"""One stray verdict does not raise a behaviour's incident."""


class ModelAlerts:
    def __init__(self) -> None:
        self.tables = {"verdicts": ProfileTable(1 << 17, {"totals": TOTALS, "burst": FADING, "all": FADING})}

    def observe(self, traffic: Traffic, classes: Categorical, confidence: Floats, rhythmic: Bools) -> Evidence:
        """`traffic` holds only flagged connections. A `rhythmic` channel's are kept apart, since it may be a beacon."""
        flows, table, unknown = traffic.flows, self.tables["verdicts"], classes.equals(UNKNOWN)
        inbound, addressed = flows.direction.equals("inbound"), flows.source_ip.known
        keys = mix(
            inbound,
            classes.apply(text_key, np.uint64),
            flows.finding.apply(text_key, np.uint64),
            np.where(inbound & (unknown | traffic.empty), traffic.destination, traffic.source),
            np.where(traffic.named, traffic.names, traffic.destination) * rhythmic,
            traffic.port * (unknown & ~rhythmic),
            np.where(addressed, 0, traffic.starts // 3600),
        )
        alerts = Profiled("verdicts", table, keys, traffic.locate(table, traffic.unclaimed, keys))
        burst = alerts.fading("burst", traffic.starts, traffic.counted * 1.0, BURST_SECONDS)
        count = alerts.fading("all", traffic.starts, traffic.counted * 1.0, HOST_MEMORY_SECONDS)
        exposed = inbound & ~at_home(flows.destination_ip, ())
        # With no address there is nothing to gather by, and each odd record has to count alone.
        anomaly = log_ratio(burst, ANOMALIES_THRESHOLD).clip(
            np.where(addressed, OPENS, 0), np.where(exposed, FROM_OUTSIDE, 2)
        )
        learned = 4 * (confidence - 0.5).clip(0) + np.log(count.clip(1, 50))
        learned = np.where(flows.finding.known & (count < PAR_IN_BEHAVIOUR), OPENS, learned)
        kinds = {"learned": np.where(unknown, NO_EVIDENCE, learned), "anomaly": np.where(unknown, anomaly, NO_EVIDENCE)}
        measures = {
            "confidence": confidence,
            "probe": traffic.probe * 1.0,
            "login": traffic.login * 1.0,
            "rhythmic": rhythmic * 1.0,
        }
        return Evidence(alerts, kinds, measures, classes.text())
