"""One site's open incidents."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice

import numpy as np

from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.categorical import Categorical, renumbered
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.detectors.controllers import CONTROLLER, note_of
from hullwatch.detectors.detector import Reading
from hullwatch.detectors.finding import LATER_USERS, Finding
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import OPENS
from hullwatch.detectors.verdicts import ANOMALY, LEARNED, VERDICTS
from hullwatch.incidents.assignment import Held, note_hours, note_overlaps, running_maxima, winners
from hullwatch.incidents.cases import CORROBORATION, Cases
from hullwatch.incidents.extent import note_extent
from hullwatch.incidents.findings import Scored
from hullwatch.incidents.grouping import Groups
from hullwatch.incidents.incident import LEARNED_SIGN, Incident, IncidentUpdate
from hullwatch.incidents.later_users import LaterUsers
from hullwatch.incidents.learned import describe, is_listed, teach
from hullwatch.incidents.scorer import PRIOR, Weights, risk_of, signs_at
from hullwatch.incidents.summary import evidence_with_peers, in_case, summarise
from hullwatch.model.ranking import Ranking
from hullwatch.profiles.clock import PLAUSIBLE_SECONDS
from hullwatch.profiles.traffic import Traffic

MAX_FINDINGS = 50_000
MAX_FAINT_ANOMALIES = 3000
"""Most incidents are a few unusual connections. They lend nothing to a case, and their profiles keep their counts."""
FAINTEST_RISK = float(risk_of(OPENS))
FORGOTTEN_EVIDENCE = -20.0


class Tracker:
    def __init__(self, site: str, salt: str) -> None:
        self._site, self._groups = site, Groups(salt)
        self._cases, self._later_users = Cases(site), LaterUsers()
        self.weights: Weights = PRIOR
        self.ranking = Ranking()
        self.stored_findings: Callable[[str], Sequence[Finding]] = lambda incident: ()
        self.lowered: dict[str, float] = {}
        """The risk of each incident that the ranking keeps below medium, as of the last updates."""
        self._shares: dict[str, tuple[str, ...]] = {}
        self.findings: dict[str, Finding] = {}
        self._members: dict[str, dict[str, None]] = {}
        """Each incident's findings. The incident that changed last comes last."""
        self._faint: dict[str, None] = {}
        """The anomalies with the least evidence that there is, in the same order."""
        self._raised: dict[str, float] = {}
        self._risks: dict[tuple[str, bool], float] = {}
        """The highest so far, by the behaviours alone and by the model alone."""
        self._lifted: dict[str, float] = {}
        """The risk of each incident that its case adds to, as of the last updates."""
        self._overlapping: dict[str, set[str]] = {}
        """For each incident, the others that it may explain."""
        self._changed: dict[str, None] = {}
        self._restored: set[str] = set()
        """Incidents that a ranking moved before the start. It may have been rolled back since."""

    def add(self, traffic: Traffic, readings: Sequence[Scored]) -> tuple[Categorical, Floats]:
        """Returns each record's strongest finding, and its incident's risk when it arrived."""
        count, readings = len(traffic.starts), [each for each in readings if each.profiles]
        since = self._open(traffic, readings)
        held = [self._renew(traffic, *pair) for pair in zip(readings, since, strict=True) if (pair[1] < count).any()]
        codes, risks = np.zeros(count, np.int32), np.zeros(count)
        if not held:
            return Categorical(codes), risks
        findings = [finding for each in held for finding in each.findings]
        incidents = Categorical.of([finding.incident for finding in findings])
        note_overlaps(held, incidents, count)
        for finding in findings:
            self._note_overlapping(finding)
        firsts = np.cumsum([0, *(len(each.findings) for each in held)])
        places = np.concatenate([first + each.codes for first, each in zip(firsts, held, strict=False)])
        rows, evidence = (np.concatenate([getattr(each, name) for each in held]) for name in ("rows", "evidence"))
        by_model = findings[0].subject == VERDICTS.name
        rising = (evidence >= 0) & ~np.concatenate([each.was_raised for each in held])
        risen, first = np.unique(places[rising], return_index=True)
        for place, row in zip(risen.tolist(), rows[rising][first].tolist(), strict=True):
            self._raise(findings[place], float(traffic.ends[row]), float(traffic.now[row]))
        so_far = self._risks_so_far(incidents[places], rows, evidence, by_model)
        lifted = incidents.apply(lambda id_: self._lifted.get(id_, 0), float)[places]
        so_far = np.where((so_far < ALERT_RISK) & (lifted >= ALERT_RISK), lifted, so_far)
        won = winners(rows, so_far, evidence)
        codes[rows[won]], risks[rows[won]] = places[won] + 1, so_far[won]
        return Categorical(codes, ("", *(finding.id for finding in findings))), risks

    def note_users(self, readings: Iterable[Reading]) -> None:
        """Call after `add`."""
        self._changed |= dict.fromkeys(finding.id for finding in self._later_users.update(readings))

    def findings_of(self, incident: str) -> list[Finding]:
        return [self.findings[id_] for id_ in self._members.get(incident, ())]

    def ceiling(self, incident: str) -> float:
        """The most risk that the ranking leaves to an incident's connections."""
        return self.lowered.get(incident, 100)

    def keep_classes(self, classes: Collection[str]) -> None:
        """What the model said of a class that it no longer knows, as after an undo, counts only if confirmed."""
        for finding in self.findings.values():
            is_outdated = finding.kind == LEARNED.kind and finding.note and finding.note not in classes
            if is_outdated and finding.incident not in self.ranking.confirmed:
                self._forget(finding)

    def rank_by(self, ranking: Ranking) -> None:
        """Judge anew each incident that the change may touch. What a withdrawn indicator found no longer counts."""
        old, self.ranking = self.ranking, ranking
        touched = ranking.changed_shares(old) | (old.lookalikes ^ ranking.lookalikes)
        guarded, self._restored = (old.confirmed ^ ranking.confirmed) | self._restored, set()
        for id_ in (id_ for id_, shares in self._shares.items() if id_ in guarded or not touched.isdisjoint(shares)):
            self._changed[next(iter(self._members[id_]))] = None
        notes = {
            note_of(indicator, each.incident).partition(" (")[0] for indicator, each in ranking.controllers.items()
        }
        renamed = {name for name in old.beacons | ranking.beacons if old.beacons.get(name) != ranking.beacons.get(name)}
        renamed |= old.channel_classes ^ ranking.channel_classes
        for finding in self.findings.values():
            if finding.kind == LEARNED.kind and finding.note in renamed:
                self._changed[finding.id] = None
            is_contact = finding.kind == CONTROLLER.kind and finding.note and finding.incident not in ranking.confirmed
            if is_contact and finding.note.rpartition(" (")[0] not in notes:
                self._forget(finding)

    def changed(self) -> list[Finding]:
        return [self.findings[id_] for id_ in self._changed]

    def updates(self) -> list[IncidentUpdate]:
        """The incidents that have changed since the last call."""
        changed: dict[str, list[Finding]] = {}
        for id_ in self._changed:
            changed.setdefault((finding := self.findings[id_]).incident, []).append(finding)
            if finding.kind == LEARNED.kind:
                self._yield_to_behaviour(finding)
        for id_ in list(changed):
            changed |= {other: changed.get(other, []) for other in sorted(self._overlapping.get(id_, ()))}
        self._evict_faint(spared=changed)
        self._changed, alone = {}, {id_: self._alone(id_) for id_ in changed if id_ in self._members}
        for id_ in alone:
            self._members[id_] = self._members.pop(id_)
        updates = []
        for id_, standing in self._cases.update(alone.values(), self.ranking.confirmed).items():
            incident = in_case(alone.get(id_) or self._alone(id_), standing)
            self._note_standing(incident)
            updates.append(IncidentUpdate(incident, changed.get(id_, [])))
        if len(self.findings) > MAX_FINDINGS:
            self._evict()
        return updates

    def restore(self, updates: Iterable[IncidentUpdate]) -> None:
        for update in filter(self._is_current, updates):
            self._cases.restore(update.incident)
            if update.incident.learned:
                self._restored.add(update.incident.id)
            self._note_standing(update.incident)
            if (raised := update.incident.raised or update.incident.lowered * update.incident.opened) and max(
                update.incident.sources.values(), default=0
            ) >= 0:
                self._raised[update.incident.id] = raised
            for finding in sorted(update.findings, key=lambda finding: (finding.peers, finding.opened)):
                self._admit(finding)
                self._groups.add(finding)
                self._note_overlapping(finding)
                side, risk = (finding.incident, finding.subject == VERDICTS.name), risk_of(self._evidence(finding))
                self._risks[side] = max(self._risks.get(side, 0), float(risk))
            self._evict_faint()

    def _is_current(self, update: IncidentUpdate) -> bool:
        """A finding that was dropped may have opened again in another incident. Only the later of the two goes on."""
        for finding in update.findings:
            if (twin := self.findings.get(finding.id)) and twin.incident != finding.incident:
                if twin.opened > finding.opened:
                    return False
                self._drop(twin.incident)
        return True

    def _alone(self, id_: str) -> Incident:
        findings = self.findings_of(id_)
        incident = summarise(id_, findings, self._raised.get(id_), self.weights, self._strongest)
        describe(incident, findings)
        teach(self.ranking, incident, findings)
        return incident

    def _note_standing(self, incident: Incident) -> None:
        added = sum(sign.weight for sign in incident.signs if sign.name in (CORROBORATION, LEARNED_SIGN))
        self._lifted[incident.id], self._shares[incident.id] = incident.risk * (added > 0), incident.shares
        if added < 0 and incident.risk < ALERT_RISK:
            self.lowered[incident.id] = incident.risk
        else:
            self.lowered.pop(incident.id, None)
        self._faint.pop(incident.id, None)
        if incident.kind == ANOMALY.kind and incident.risk <= FAINTEST_RISK and not incident.learned:
            self._faint[incident.id] = None

    def _forget(self, finding: Finding) -> None:
        finding.note, finding.evidence, finding.signs, finding.raised = "", FORGOTTEN_EVIDENCE, (), None
        if all(times := [each.raised for each in self.findings_of(finding.incident) if self._evidence(each) >= 0]):
            self._raised.pop(finding.incident, None)
            self._raised |= {finding.incident: min(filter(None, times))} if times else {}
        self._changed[finding.id], by_model = None, finding.subject == VERDICTS.name
        rest = (each for each in self.findings_of(finding.incident) if (each.subject == VERDICTS.name) == by_model)
        self._risks[finding.incident, by_model] = float(risk_of(max(map(self._evidence, rest))))

    def _evidence(self, finding: Finding) -> float:
        return evidence_with_peers(self.weights, finding)

    def _strongest(self, incident: str) -> Finding | None:
        behaviours = (finding for finding in self.findings_of(incident) if finding.subject != VERDICTS.name)
        return max(behaviours, key=self._evidence, default=None)

    def _note_overlapping(self, finding: Finding) -> None:
        for other in finding.overlaps:
            self._overlapping.setdefault(other, set()).add(finding.incident)

    def _open(self, traffic: Traffic, readings: Sequence[Scored]) -> list[Ints]:
        """Returns, for each reading's profiles, the place from which it has a finding, or else the batch's length.

        Findings open in the order of their records, so that grouping is the same however the batches are cut.
        """
        new, since = list[tuple[int, Finding]](), list[Ints]()
        for each in readings:
            known = np.array([f"{profile}-{each.detector.kind}" in self.findings for profile in each.profiles])
            first, opening = np.where(known, 0, len(traffic.starts)), np.flatnonzero(each.evidence >= OPENS)
            np.minimum.at(first, each.codes[opening], opening)
            if len(places := first[~known & (first < len(traffic.starts))]):
                new += zip(
                    each.tally.rows[places].tolist(), each.findings_at(places, self._site, self.findings), strict=True
                )
            since.append(first)
        behaviours = traffic.flows.finding
        for row, finding in sorted(new, key=lambda pair: pair[0]):
            if behaviour := self.findings.get(behaviours.values[behaviours.codes[row]]):
                finding.incident = behaviour.incident
            if (alone := self._groups.place(finding)) != finding.incident:
                self._changed |= {id_: None for id_ in self._members.get(alone, ()) if id_.endswith(LEARNED.kind)}
            is_held = finding.incident in self._members
            self._admit(finding)
            if not is_held:
                self._take_back(finding)
        return since

    def _take_back(self, new: Finding) -> None:
        """Its incident may be a faint anomaly that was dropped, and must not be stored again without its past."""
        for old in self.stored_findings(new.incident):
            if old.kind == ANOMALY.kind and old.evidence < 0 and (old.id == new.id or old.id not in self.findings):
                self._admit(old)
                self._groups.add(old)

    def _yield_to_behaviour(self, verdicts: Finding) -> None:
        """The model may flag a channel before its behaviour shows, which then joins the incident of its like."""
        if verdicts.destination and verdicts.support and verdicts.incident not in self.ranking.confirmed:
            later = self._groups.later_on_channel(verdicts)
            verdicts.overlaps = verdicts.overlaps | dict.fromkeys(sorted(later), verdicts.support)
            self._note_overlapping(verdicts)

    def _admit(self, finding: Finding) -> None:
        self.findings[finding.id] = finding
        self._later_users.add(finding)
        self._members.setdefault(finding.incident, {})[finding.id] = None

    def _renew(self, traffic: Traffic, scored: Scored, since: Ints) -> Held:
        places = np.flatnonzero(np.arange(len(scored.codes)) >= since[scored.codes])
        profiles, codes = renumbered(scored.codes[places])
        rows, evidence = scored.tally.rows[places], scored.evidence[places]
        findings = [self.findings[f"{scored.profiles[code]}-{scored.detector.kind}"] for code in profiles.tolist()]
        before = np.array([finding.evidence for finding in findings])
        note_extent(findings, traffic, rows, codes)

        last, new = np.full(len(findings), -1), np.flatnonzero(~traffic.repeated[rows])
        last[codes[new]] = places[new]
        named, new = last.copy(), new[traffic.named[rows[new]]]
        named[codes[new]] = places[new]
        renewed = np.flatnonzero(last >= 0)
        for place, latest in zip(
            renewed, scored.findings_at(last[renewed], self._site, self.findings, named[renewed]), strict=True
        ):
            _bring_up_to_date(findings[place], latest)
        peaks = winners(codes, evidence, evidence)
        risen = np.flatnonzero(evidence[peaks] > before)
        found = signs_at(self.weights, scored.detector, scored.reading, rows[peaks[risen]]) if len(risen) else []
        measures = scored.measures_at(rows[peaks[risen]], scored.detector.kept_at_peak)
        for code, signs, at_peak in zip(risen.tolist(), found, measures, strict=True):
            findings[code].measures |= at_peak
            findings[code].evidence, findings[code].signs = float(evidence[peaks[code]]), signs
            if findings[code].incident in self.lowered and is_listed(findings[code]):
                del self.lowered[findings[code].incident]
        self._changed |= dict.fromkeys(finding.id for finding in findings)

        peers = np.array([self._evidence(finding) - finding.evidence for finding in findings])
        so_far = running_maxima(np.maximum(evidence, before[codes]), codes, rows) + peers[codes]
        support = traffic.counted if scored.reading.support is None else scored.reading.support
        held = Held(findings, rows, codes, so_far, support[rows].astype(float), (before + peers >= 0)[codes])
        if scored.detector.may_be_scheduled:
            note_hours(held, traffic.starts[rows])
        return held

    def _raise(self, finding: Finding, end: float, now: float) -> None:
        """Verdicts come when the clock has run on to the end of a later batch, so they go by their record's time."""
        is_own_time = end > now or (finding.subject == VERDICTS.name and now - end < PLAUSIBLE_SECONDS)
        finding.raised = time = end if is_own_time else now
        self._raised[finding.incident] = min(self._raised.get(finding.incident, time), time)

    def _risks_so_far(self, incidents: Categorical, rows: Ints, evidence: Floats, by_model: bool) -> Floats:
        before = np.array([self._risks.get((id_, by_model), 0) for id_ in incidents.values])
        risks = running_maxima(np.maximum(risk_of(evidence), before[incidents.codes]), incidents.codes, rows)
        for place in winners(incidents.codes, risks, risks).tolist():
            self._risks[incidents.values[incidents.codes[place]], by_model] = float(risks[place])
        return risks

    def _evict(self) -> None:
        """Low incidents first, and the longest unchanged first. The store still has them."""
        for incident in sorted(self._members, key=self._raised.__contains__):
            if len(self.findings) <= 0.9 * MAX_FINDINGS:
                return
            self._drop(incident)

    def _evict_faint(self, spared: Collection[str] = ()) -> None:
        oldest = (id_ for id_ in self._faint if id_ not in spared)
        for incident in list(islice(oldest, max(len(self._faint) - MAX_FAINT_ANOMALIES, 0))):
            self._drop(incident)

    def _drop(self, incident: str) -> None:
        for id_ in self._members.pop(incident, ()):
            self._later_users.remove(self.findings[id_])
            self._groups.remove(self.findings.pop(id_))
        for each in (self._raised, self._overlapping, self._faint, self._lifted, self.lowered, self._shares):
            each.pop(incident, None)
        self._cases.forget(incident)
        for by_model in (False, True):
            self._risks.pop((incident, by_model), None)


FROM_PROFILE = (
    *("direction", "source", "destination", "domain", "port", "main_port", "transport", "addresses", "note"),
    *("end", "sent", "received", "unanswered", "distinct", "share", "mac", "host_name"),
)


def _bring_up_to_date(finding: Finding, latest: Finding) -> None:
    """Keep what its profile has lost by being evicted, unless that began anew after a month."""
    goes_on = abs(latest.start - finding.end) <= PLAUSIBLE_SECONDS
    finding.start = min(finding.start, latest.start) if goes_on else latest.start
    finding.connections = max(finding.connections * goes_on, latest.connections)
    kept = {name: finding.measures[name] for name in DETECTORS[finding.kind].kept_at_peak}
    finding.measures = finding.measures | latest.measures | kept
    finding.measures.pop(LATER_USERS, None)
    finding.device = latest.source and (latest.device or finding.device)
    for name in FROM_PROFILE:
        setattr(finding, name, getattr(latest, name))
