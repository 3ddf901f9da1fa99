"""From a scored reading to findings. Python works here for each finding in a batch, and never for each record."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.categorical import renumbered
from hullwatch.data.keys import mix, text_key
from hullwatch.detectors.detector import Detector, Reading
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.signs import OPENS
from hullwatch.incidents.scorer import DIGITS, Weights, evidence_of
from hullwatch.profiles.totals import DESTINATIONS, NAMES, PORTS, SOURCES, TRANSPORTS, Tally, tally
from hullwatch.profiles.traffic import Subject
from hullwatch.profiles.union import share_out


@dataclass(frozen=True)
class Scored:
    """A reading on the records whose profile is open. Each array has a value for each of those, or each profile."""

    detector: Detector
    reading: Reading
    tally: Tally
    evidence: Floats
    counts: Ints
    """A row each for `Finding.distinct` and `Finding.share`."""
    profiles: list[str]
    codes: Ints
    """Each record's place in `profiles`."""

    def findings_at(
        self, places: Ints, site: str, known: Mapping[str, Finding], named: Ints | None = None
    ) -> list[Finding]:
        """The findings as they stood at these of the records, with no evidence and no signs.

        `named` are the records whose names they take, since not every record of a profile has one.
        """
        reading, traffic = self.reading, self.reading.profiles.traffic
        rows, totals, flows = self.tally.rows[places], self.tally.totals[places], traffic.flows
        sources, destinations = flows.source_ip[rows].tolist(), flows.destination_ip[rows].tolist()
        several, directions = totals["several"].tolist(), flows.direction[rows].tolist()
        transports, opened = flows.transport[rows].tolist(), traffic.starts[rows].tolist()
        at = rows if named is None else self.tally.rows[named]
        domains = (
            flows.domain[at].text() * traffic.named[at] if reading.domains is None else reading.domains[rows].text()
        )
        is_named = reading.domains is not None or reading.subject.name == "name"
        ports = np.where(np.isnan(flows.destination_port[rows]) | traffic.icmp[rows], -1, traffic.port[rows]).tolist()
        keys = (reading.profiles.keys[rows] * np.uint64(reading.subject.select is not None)).tolist()
        notes = [""] * len(rows) if reading.notes is None else reading.notes[rows].tolist()
        sums = totals[["start", "end", "connections", "unanswered", "sent", "received", "port", "lead"]].tolist()
        codes, measures = self.codes[places].tolist(), self.measures_at(rows, reading.measures)
        distinct, shares = self.counts[:, places].tolist()
        ids = [f"{self.profiles[code]}-{self.detector.kind}" for code in codes]
        domains = [name or (known[id_].domain if id_ in known else "") for id_, name in zip(ids, domains, strict=True)]
        columns = flows.device, flows.source_mac, flows.source_domain
        devices, macs, host_names = (each[rows].where(totals["several"] & SOURCES == 0).tolist() for each in columns)
        return [
            Finding(
                id=ids[i],
                kind=self.detector.kind,
                subject=reading.subject.name,
                key=keys[i],
                site=site,
                direction=directions[i],
                source="" if several[i] & SOURCES else sources[i],
                device=devices[i],
                mac=macs[i],
                host_name=host_names[i],
                destination="" if several[i] & DESTINATIONS else destinations[i],
                domain=domains[i] if is_named or not several[i] & (NAMES | DESTINATIONS) else "",
                port=None if several[i] & PORTS or ports[i] < 0 else ports[i],
                main_port=main_port if main_port and lead >= 0.8 * connections else None,
                transport="" if several[i] & TRANSPORTS else transports[i],
                addresses=(sources[i], destinations[i]),
                start=start,
                end=end,
                opened=opened[i],
                connections=connections,
                unanswered=unanswered,
                sent=int(sent),
                received=int(received),
                distinct=distinct[i],
                share=shares[i],
                evidence=-inf,
                measures=measures[i],
                note=notes[i],
            )
            for i, (start, end, connections, unanswered, sent, received, main_port, lead) in enumerate(sums)
        ]

    def measures_at(self, rows: Ints, names: Iterable[str]) -> list[dict[str, float]]:
        columns = {name: self.reading.measures[name][rows].astype(float).round(DIGITS).tolist() for name in names}
        return [{name: column[i] for name, column in columns.items()} for i in range(len(rows))]


def _of_own_logs(scored: Scored) -> Scored:
    """Detectors of one subject share its totals, but each speaks only at the records of its own logs."""
    tally = scored.tally
    if (own := tally.profiles.traffic.logs.of(*scored.detector.logs)[tally.rows]).all():
        return scored
    used, codes = renumbered(scored.codes[own])
    tally, names = (
        replace(tally, rows=tally.rows[own], totals=tally.totals[own]),
        [scored.profiles[code] for code in used.tolist()],
    )
    return Scored(scored.detector, scored.reading, tally, scored.evidence[own], scored.counts[:, own], names, codes)


def score(weights: Weights, readings: Sequence[tuple[Detector, Reading]]) -> list[Scored]:
    """Weigh each reading, and update each subject's totals once, however many detectors read it."""
    evidence, by_subject = [evidence_of(weights, *each) for each in readings], dict[Subject, list[int]]()
    for place, (_, reading) in enumerate(readings):
        by_subject.setdefault(reading.subject, []).append(place)
    scored: dict[int, Scored] = {}
    for subject, places in by_subject.items():
        detector, first = readings[places[0]]
        if not (profiles := first.profiles) and not detector.subjects_overlap:
            continue
        opens = np.logical_or.reduce([evidence[place] >= OPENS for place in places])
        restart = np.zeros(len(opens), bool) if first.restart is None else first.restart
        totals = tally(profiles, subject.idle_seconds, opens, restart)
        counts = np.zeros((2, count := len(totals.rows)), int)
        counts[0] = totals.distinct(subject)
        # A channel is the same finding for ever. Anything else is a new one after each long pause.
        born = totals.totals["born"] * (subject.idle_seconds < inf)
        salts = (np.full(count, salt, np.uint64) for salt in (text_key(subject.name), profiles.traffic.memory.salt))
        keys, codes = np.unique(mix(*salts, profiles.keys[totals.rows], born), return_inverse=True)
        names = [f"{key:016x}" for key in keys.tolist()]
        scored |= {
            at: _of_own_logs(Scored(*readings[at], totals, evidence[at][totals.rows], counts, names, codes))
            for at in places
        }
    found = [scored[place] for place in sorted(scored)]
    for detector in dict.fromkeys(each.detector for each in found if each.detector.subjects_overlap):
        views = {each.reading.subject: each for each in found if each.detector is detector}
        for view, share in zip(
            views.values(), share_out(detector.kind, [each.tally for each in views.values()]), strict=True
        ):
            view.counts[1] = share
    return found
