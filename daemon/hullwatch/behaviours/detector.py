"""All the behaviours, in their order of precedence. A connection is part of one at most."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from hullwatch.behaviours.brute_force import Logins
from hullwatch.behaviours.channels import FEATURES, Channels
from hullwatch.behaviours.clock import CLOCK, PLAUSIBLE_SECONDS, advance
from hullwatch.behaviours.fading import HOST_MEMORY_SECONDS
from hullwatch.behaviours.flood import Floods
from hullwatch.behaviours.home import directions
from hullwatch.behaviours.model_alerts import ModelAlerts
from hullwatch.behaviours.profiles import ProfileTable
from hullwatch.behaviours.scan import Scans
from hullwatch.behaviours.subjects import Keys, mix, text_key
from hullwatch.behaviours.threat_lists import Listed
from hullwatch.behaviours.totals import Claims, claim
from hullwatch.behaviours.traffic import Traffic
from hullwatch.behaviours.tunnel import Tunnels
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Bools, Floats, Ids
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows

REMEMBERED_RECORDS = 1 << 20
ID_CHARACTERS = 256


@dataclass(frozen=True)
class Observation:
    traffic: Traffic
    claims: list[Claims]
    features: dict[str, Floats]


class Detector:
    def __init__(self, pipeline: Pipeline) -> None:
        self._home, self.by_site = pipeline.network.home, len(pipeline.sites) > 1
        self.clock = np.zeros(1, CLOCK)
        self.listed, self._channels, self._alerts = Listed(), Channels(), ModelAlerts()
        self._episodes = (self.listed, Floods(), Scans(), Logins(), Tunnels())
        self.tables = {"records": ProfileTable(REMEMBERED_RECORDS, {})}
        for behaviour in (*self._episodes, self._channels, self._alerts):
            self.tables |= behaviour.tables

    def observe(self, ids: Ids, flows: Flows, now: float) -> Observation:
        flows = replace(flows, direction=directions(flows, self._home))
        starts = flows.times(now)
        traffic = Traffic(flows, *advance(self.clock, starts, np.fmax(flows.end, starts)), self._sites(flows))
        features, claims = np.full((len(FEATURES), len(flows)), np.nan), []
        if flows.direction.known.any():
            # An id need not be unique across files, so the start and the ends must match too.
            record = _id_keys(ids), np.nan_to_num(flows.start).view(np.uint64), traffic.source, traffic.destination
            fresh = traffic.locate(self.tables["records"], traffic.unclaimed, *record).fresh
            traffic.repeated = ~fresh & flows.direction.known
            for behaviour in self._episodes:
                claims += [claim(traffic, evidence, HOST_MEMORY_SECONDS) for evidence in behaviour.observe(traffic)]
            claims += [claim(traffic, evidence, inf) for evidence in self._channels.observe(traffic, features)]
        return Observation(traffic, claims, dict(zip(FEATURES, features, strict=True)))

    def gather(
        self, flows: Flows, classes: Categorical, confidence: Floats, rhythmic: Bools, now: float
    ) -> tuple[Traffic, Claims]:
        """Take connections that `observe` has seen, and that the model then flagged."""
        starts, (latest, hours) = flows.times(now), self.clock[["latest", "hours"]][0].item()
        stray = np.abs(np.fmax(flows.end, starts) - latest) > PLAUSIBLE_SECONDS
        starts, ends = np.where(stray, latest, starts), np.where(stray, latest, np.fmax(flows.end, starts))
        traffic = Traffic(flows, starts, ends, np.full(len(flows), hours), self._sites(flows))
        traffic.repeated = flows.repeated == 1
        evidence = self._alerts.observe(traffic, classes, confidence, rhythmic)
        return traffic, claim(traffic, evidence, HOST_MEMORY_SECONDS)

    def _sites(self, flows: Flows) -> Keys:
        return flows.site.apply(text_key, np.uint64) if self.by_site else np.zeros(len(flows), np.uint64)


def _id_keys(ids: Ids) -> Keys:
    """A hash of each id's characters, with no Python object made. Padding adds nothing to it."""
    width = int(np.strings.str_len(ids).max(initial=1).clip(1, ID_CHARACTERS))
    characters = ids.astype(f"U{width}").view(np.uint32).reshape(len(ids), width)
    return np.asarray(characters @ mix(np.arange(1, width + 1), np.arange(width)))
