"""What the SVMs flag, gathered like a behaviour: connections of a class that labels taught, and those unlike any."""

import numpy as np

from hullwatch.behaviours.fading import FADING, HOST_MEMORY_SECONDS
from hullwatch.behaviours.home import at_home
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.subjects import mix, text_key
from hullwatch.behaviours.totals import TOTALS
from hullwatch.behaviours.traffic import Evidence, Profiled, Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE, OPENS, count_evidence, log_ratio
from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.label import SEVERAL

ANOMALIES_THRESHOLD, BURST_SECONDS = 200, 600
MOST_FOR_ANOMALY, MOST_FOR_LEARNED = 2.0, 6.0
MOST_FROM_OUTSIDE = -0.5
"""For unusual connections to a public address, which gets new kinds of traffic all day."""
SURE = 0.9
"""A verdict with this confidence raises an incident alone. Of less confident ones it takes several."""
ENOUGH = SEVERAL - 0.5
"""What several terms still add up to after some fading."""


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
        # With no address there is nothing to gather by, and each record has to count alone.
        least, exposed = np.where(addressed, OPENS, 0), inbound & ~at_home(flows.destination_ip, ())
        most = np.where(exposed, MOST_FROM_OUTSIDE, MOST_FOR_ANOMALY)
        anomaly = log_ratio(burst, ANOMALIES_THRESHOLD).clip(least, most)
        terms = np.where(addressed & (confidence < SURE), 1 / ENOUGH, 1) * traffic.counted
        count = alerts.fading("all", traffic.starts, terms, HOST_MEMORY_SECONDS)
        learned = count_evidence(count, 1).clip(least, MOST_FOR_LEARNED)
        # Among a behaviour's many connections, even a sure verdict may be a stray one.
        learned[flows.finding.known & (count < ENOUGH)] = OPENS
        kinds = {"learned": np.where(unknown, NO_EVIDENCE, learned), "anomaly": np.where(unknown, anomaly, NO_EVIDENCE)}
        measures = {
            "confidence": confidence,
            "probe": traffic.probe * 1.0,
            "login": traffic.login * 1.0,
            "rhythmic": rhythmic * 1.0,
        }
        return Evidence(alerts, kinds, measures, classes.text())
