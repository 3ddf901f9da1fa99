"""One site's clock, profiles and open incidents: a value that can be saved, moved and dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.events import Events
from hullwatch.data.flows import Flows
from hullwatch.data.keys import text_key
from hullwatch.data.snapshot import Controller
from hullwatch.data.threat_lists import ThreatLists
from hullwatch.data.time_faults import TimeFaults
from hullwatch.detectors import verdicts
from hullwatch.detectors.detector import Detector, Reading
from hullwatch.detectors.finding import AFTERWARDS, Finding
from hullwatch.detectors.registry import DETECTORS
from hullwatch.incidents.findings import score
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.incidents.tracker import Tracker
from hullwatch.profiles.clock import CLOCK, Times, advance, advance_with_others, peek
from hullwatch.profiles.devices import Devices
from hullwatch.profiles.directions import direction_at
from hullwatch.profiles.duplicates import find_duplicates, id_keys, largest_skew
from hullwatch.profiles.host_roles import roles_of
from hullwatch.profiles.identities import identities_of, note_identities, outside_users
from hullwatch.profiles.logs import CONN, Logs
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.one_sided import with_unseen_replies
from hullwatch.profiles.timing import DISORDER
from hullwatch.profiles.traffic import Traffic

JOINT_CLOCK = "clock of all logs"


@dataclass(frozen=True)
class Observation:
    flows: Flows
    """Of all logs, with their direction and their device."""
    rows: Ints
    """Where the connections are among them. The other fields have a value for each connection."""
    findings: Categorical
    risks: Floats
    repeated: Ints
    features: dict[str, Floats]


class Site:
    def __init__(self, name: str, home: tuple[str, ...], salt: str) -> None:
        self._home = home
        self.name, self.memory, self.tracker = name, Memory(text_key(salt)), Tracker(name, salt)

    def observe(self, ids: Ids, connections: Flows, events: Events, lists: ThreatLists, now: float) -> Observation:
        """`now` is for records with no time."""
        logs, devices = Logs(len(connections), events), Devices(self.memory)
        flows, rows = logs.flows(connections), logs.rows[CONN]
        flows = replace(
            flows, direction=direction_at(self.memory, flows, self._home, logs.spread("http", events.http.proxied == 1))
        )
        times = self._advance(logs, flows, starts := flows.times(now))
        if events.dhcp:
            devices.observe_leases(events.dhcp.take(events.dhcp.time.argsort(kind="stable")))
        if events.logins:
            order = logs.rows["logins"].argsort()
            devices.observe_logins(
                events.logins.take(order), flows.direction.equals("internal")[logs.rows["logins"][order]]
            )
        if not flows.direction.known.any():
            count = len(rows)
            return Observation(flows, rows, Categorical.full(count), np.zeros(count), np.zeros(count, int), {})
        flows = devices.identify(flows, starts)
        traffic = Traffic(with_unseen_replies(self.memory, flows, times.hours), times, self.memory, lists, logs)
        traffic.controllers = self.tracker.ranking.controllers
        repeated = np.zeros(len(logs), int)
        if logs.has(CONN):
            keys = logs.spread(CONN, id_keys(ids))
            repeated, times = find_duplicates(self.memory, keys, traffic.connections, traffic, times)
            traffic.repeated, traffic.starts, traffic.ends = repeated > 0, times.starts, times.ends
        note_identities(traffic)
        readings = [
            (each, reading)
            for each in DETECTORS.values()
            if each.observe and logs.has(*each.logs)
            for reading in each.observe(traffic)
        ]
        findings, risks = self._assign(traffic, readings)
        features = {name: column[rows] for name, column in traffic.features.items()}
        return Observation(flows, rows, findings[rows], risks[rows], repeated[rows], features)

    def observe_verdicts(
        self, flows: Flows, classes: Categorical, confidence: Floats, rhythmic: Bools, now: float
    ) -> tuple[Categorical, Floats]:
        """Take connections that `observe` has seen, and that the model then flagged."""
        starts = flows.times(now)
        times = peek(self.memory.value("clock", CLOCK), starts, np.fmax(flows.end, starts))
        traffic = Traffic(flows, times, self.memory, ThreatLists())
        # A beacon's first connections show no rhythm. Gathered by host, they would join two channels in one incident.
        rhythmic = rhythmic | classes.apply(self.tracker.ranking.channel_classes.__contains__, bool)
        return self._assign(traffic, list(verdicts.observe(traffic, classes, confidence, rhythmic)))

    def look_back(
        self, flows: Flows, detector: Detector, lists: ThreatLists, controllers: Mapping[str, Controller]
    ) -> None:
        """Show one detector connections that `observe` saw before these indicators were known."""
        times = peek(self.memory.value("clock", CLOCK), flows.start, np.fmax(flows.end, flows.start))
        # Each is judged as of its own time, or the old ones would count as wrong timestamps.
        traffic = Traffic(flows, replace(times, now=times.ends), self.memory, lists)
        traffic.controllers, readings = controllers, []
        known = [finding for finding in self.tracker.findings.values() if finding.kind == detector.kind]
        for reading in detector.observe(traffic) if detector.observe else ():
            traffic.repeated |= _are_counted(traffic, reading, known)
            readings.append(
                (detector, replace(reading, measures={**reading.measures, AFTERWARDS: np.ones(len(flows))}))
            )
        self._assign(traffic, readings)

    def time_faults(self) -> TimeFaults:
        """Since the site began."""
        clock, disorder = self.memory.value("clock", CLOCK)[0], self.memory.value("disorder", DISORDER)[0]
        return TimeFaults(
            int(clock["strays"]), int(max(clock["late"], disorder["too_late"])), largest_skew(self.memory)
        )

    def updates(self) -> list[IncidentUpdate]:
        """The incidents that have changed since the last call."""
        findings = [
            finding for finding in self.tracker.changed() if finding.direction == "outbound" and finding.destination
        ]
        ends = ([finding.addresses[side] for finding in findings] for side in (0, 1))
        for finding, identity in zip(findings, identities_of(self.memory, *ends), strict=True):
            finding.certificate, finding.client = identity.certificate or finding.certificate, identity.client
            finding.server = identity.server or finding.server
        changed = [finding for finding in self.tracker.changed() if finding.addresses]
        self._count_users([each for each in changed if each.direction == "outbound" or each.domain])
        hosts = [finding.addresses[finding.direction == "inbound"] for finding in changed]
        for finding, role in zip(changed, roles_of(self.memory, hosts), strict=True):
            finding.role = role
        return self.tracker.updates()

    def _advance(self, logs: Logs, flows: Flows, starts: Floats) -> Times:
        """Connections alone keep the site's time. Another log alone may be silent all night, so those share a clock."""
        clock, ends = self.memory.value("clock", CLOCK), np.fmax(flows.end, starts)
        if logs.only(CONN) and JOINT_CLOCK not in self.memory.values:
            return advance(clock, starts, ends)
        order = np.append(starts[: logs.unplaced].argsort(kind="stable"), np.arange(logs.unplaced, len(logs)))
        return advance_with_others(clock, self.memory.value(JOINT_CLOCK, CLOCK), starts, ends, logs.of(CONN), order)

    def _count_users(self, findings: Sequence[Finding]) -> None:
        """Of a tunnel or an alert only the registered domain is known, which people visit as www."""
        if not findings:
            return
        domains = [each.domain or each.server for each in findings]
        names = [outside_users(self.memory, "name", [www + each for each in domains]) for www in ("", "www.")]
        counts = {
            "address": outside_users(self.memory, "address", [each.destination for each in findings]),
            "name": np.maximum(*names),
            "certificate": outside_users(self.memory, "certificate", [each.certificate for each in findings]),
        }
        for finding, row in zip(findings, np.transpose(list(counts.values())).tolist(), strict=True):
            finding.site_users = dict(zip(counts, row, strict=True))

    def _assign(self, traffic: Traffic, readings: Sequence[tuple[Detector, Reading]]) -> tuple[Categorical, Floats]:
        found = self.tracker.add(traffic, score(self.tracker.weights, readings))
        self.tracker.note_users(reading for _, reading in readings)
        traffic.close()
        return found


def _are_counted(traffic: Traffic, reading: Reading, findings: Sequence[Finding]) -> Bools:
    """The records that lie within a finding of their source and indicator, as those since it was known do."""
    spans: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        spans.setdefault((finding.host, finding.note), []).append(finding)
    flows, notes = traffic.flows, reading.notes or Categorical.full(len(traffic.starts))
    hosts = np.where(flows.device.known, flows.device.text(), flows.source_ip.text()).tolist()
    rows = zip(hosts, notes.tolist(), traffic.starts.tolist(), strict=True)
    # The history keeps times to the microsecond.
    return np.array(
        [any(f.start - 1e-6 <= at <= f.end for f in spans.get((host, note), ())) for host, note, at in rows]
    )
