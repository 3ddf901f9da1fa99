"""The open incidents. Python does work here for each finding in a batch, and never for each connection."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hullwatch.behaviours.totals import Claims
from hullwatch.behaviours.traffic import Traffic
from hullwatch.behaviours.weights import NO_EVIDENCE
from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.incidents.findings import finding_keys, findings_at, renew
from hullwatch.incidents.grouping import Groups, peer_evidence
from hullwatch.incidents.incident import RISK_SCALE, Finding, IncidentUpdate, risk_of
from hullwatch.incidents.summary import summarise

MAX_FINDINGS = 50_000


@dataclass(frozen=True)
class _Touched:
    """The findings that some claims belong to."""

    claims: Claims
    ids: list[str]
    first: Ints
    last: Ints
    codes: Ints
    """Each claimed connection's place in `ids`."""


class Tracker:
    def __init__(self, *, by_site: bool) -> None:
        self._by_site, self._groups = by_site, Groups()
        self.findings: dict[str, Finding] = {}
        self._members: dict[str, dict[str, None]] = {}
        """Each incident's findings. The incident that changed last comes last."""
        self._raised: dict[str, float] = {}
        self._risks: dict[tuple[str, bool], float] = {}
        """The highest so far, by the behaviours alone and by the model alone."""
        self._changed: dict[str, None] = {}

    def add(self, traffic: Traffic, claims: Sequence[Claims]) -> tuple[Categorical, Floats]:
        """Returns each connection's finding, and its incident's risk when it arrived."""
        touched = [_touched(traffic, each) for each in claims if len(each.rows)]
        self._open(traffic, touched)
        codes, evidence, ids = np.zeros(len(traffic.starts), np.int32), np.zeros(len(traffic.starts)), [""]
        for each in touched:
            findings = self._renew(traffic, each)
            codes[each.claims.rows] = len(ids) + each.codes
            bonus = np.array([peer_evidence(finding) for finding in findings])
            evidence[each.claims.rows] = each.claims.totals["peak"] + bonus[each.codes]
            ids += each.ids
        found, risks = Categorical(codes, tuple(ids)), np.zeros(len(codes))
        if touched:
            rows, by_model = np.flatnonzero(codes), touched[0].claims.subject == "verdicts"
            risks[rows] = self._risks_so_far(found[rows], evidence[rows], traffic.ends[rows], by_model)
        return found, risks

    def incident_of(self, finding: str) -> str:
        return self.findings[finding].incident if finding in self.findings else ""

    def findings_of(self, incident: str) -> list[Finding]:
        return [self.findings[id_] for id_ in self._members.get(incident, ())]

    def suppress(self, id_: str, suppressed: bool) -> None:
        if (finding := self.findings.get(id_)) and finding.suppressed != suppressed:
            finding.suppressed, self._changed[id_] = suppressed, None

    def keep_classes(self, classes: Collection[str]) -> None:
        """What the model said of a class that it no longer knows, as after an undo, no longer counts."""
        for finding in self.findings.values():
            if finding.kind == "learned" and finding.note and finding.note not in classes:
                finding.note, finding.evidence = "", NO_EVIDENCE
                self._risks.pop((finding.incident, True), None)
                self._changed[finding.id] = None

    def updates(self) -> list[IncidentUpdate]:
        """The incidents that have changed since the last call."""
        changed: dict[str, list[Finding]] = {}
        for id_ in self._changed:
            changed.setdefault(self.findings[id_].incident, []).append(self.findings[id_])
        self._changed, updates = {}, []
        for id_, findings in changed.items():
            self._members[id_] = self._members.pop(id_)
            incident = summarise(id_, self.findings_of(id_), self._raised.get(id_))
            updates.append(IncidentUpdate(incident, findings))
        if len(self.findings) > MAX_FINDINGS:
            self._evict()
        return updates

    def restore(self, updates: Iterable[IncidentUpdate]) -> None:
        for update in updates:
            if update.incident.raised is not None:
                self._raised[update.incident.id] = update.incident.raised
            for finding in sorted(update.findings, key=lambda finding: (finding.peers, finding.opened)):
                self._admit(finding)
                self._groups.add(finding)
                side = finding.incident, finding.subject == "verdicts"
                self._risks[side] = max(self._risks.get(side, 0), risk_of(finding.evidence + peer_evidence(finding)))

    def _open(self, traffic: Traffic, touched: Sequence[_Touched]) -> None:
        """In the order of their connections, so that grouping is the same however the batches are cut."""
        new: list[tuple[int, Finding]] = []
        for each in touched:
            if codes := [code for code, id_ in enumerate(each.ids) if id_ not in self.findings]:
                places, ids = each.first[codes], [each.ids[code] for code in codes]
                findings = findings_at(traffic, each.claims, places, ids, by_site=self._by_site)
                new += zip(each.claims.rows[places].tolist(), findings, strict=True)
        behaviours = traffic.flows.finding
        for row, finding in sorted(new, key=lambda pair: pair[0]):
            if behaviour := self.findings.get(behaviours.values[behaviours.codes[row]]):
                finding.incident = behaviour.incident
            self._groups.place(finding)
            self._admit(finding)

    def _admit(self, finding: Finding) -> None:
        self.findings[finding.id] = finding
        self._members.setdefault(finding.incident, {})[finding.id] = None

    def _renew(self, traffic: Traffic, touched: _Touched) -> list[Finding]:
        peaks = {}
        for kind, evidence in touched.claims.kinds.items():
            np.maximum.at(peak := np.full(len(touched.ids), -np.inf), touched.codes, evidence)
            peaks[kind] = peak.tolist()
        latest = findings_at(traffic, touched.claims, touched.last, touched.ids, by_site=self._by_site)
        repeated = traffic.repeated[touched.claims.rows[touched.last]].tolist()
        for code, finding in enumerate(latest):
            self._changed[finding.id] = None
            if not repeated[code]:
                own = {kind: peaks[kind][code] for kind in finding.kinds}
                self.findings[finding.id] = renew(self.findings[finding.id], finding, own)
        return [self.findings[id_] for id_ in touched.ids]

    def _risks_so_far(self, findings: Categorical, evidence: Floats, times: Floats, by_model: bool) -> Floats:
        """A running maximum for each incident, in tenths. Each is offset above the last, so one pass does."""
        incidents = Categorical.of([id_ and self.findings[id_].incident for id_ in findings.values])[findings.codes]
        before = np.array([self._risks.get((id_, by_model), 0) for id_ in incidents.values])
        tenths = np.maximum(
            np.floor(1000 / (1 + np.exp(-evidence / RISK_SCALE))), np.round(10 * before)[incidents.codes]
        )
        order = np.argsort(incidents.codes, kind="stable")
        codes = incidents.codes[order]
        running = (np.maximum.accumulate(tenths[order] + 2000.0 * codes) - 2000.0 * codes) / 10
        for place in np.flatnonzero(np.append(codes[1:] != codes[:-1], True)).tolist():
            self._risks[incidents.values[codes[place]], by_model] = float(running[place])
        alerts = np.flatnonzero(running >= ALERT_RISK)
        for place in alerts[np.unique(codes[alerts], return_index=True)[1]].tolist():
            self._raised.setdefault(incidents.values[codes[place]], float(times[order[place]]))
        risks = np.empty(len(order))
        risks[order] = running
        return risks

    def _evict(self) -> None:
        """Low incidents first, and the longest unchanged first. The store still has them."""
        for incident in sorted(self._members, key=self._raised.__contains__):
            if len(self.findings) <= 0.9 * MAX_FINDINGS:
                return
            for id_ in self._members.pop(incident):
                self._groups.remove(self.findings.pop(id_))
            self._raised.pop(incident, None)
            for by_model in (False, True):
                self._risks.pop((incident, by_model), None)


def _touched(traffic: Traffic, claims: Claims) -> _Touched:
    keys, first, codes = np.unique(finding_keys(traffic, claims), return_index=True, return_inverse=True)
    last, new = first.copy(), np.flatnonzero(~traffic.repeated[claims.rows])
    np.maximum.at(last, codes[new], new)
    return _Touched(claims, [f"{key:016x}" for key in keys.tolist()], first, last, codes)
