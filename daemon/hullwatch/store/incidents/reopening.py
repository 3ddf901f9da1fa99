"""Whether a decision still stands on an incident that has gone on since."""

from collections.abc import Sequence

from msgspec.structs import replace

from hullwatch.detectors.finding import Finding
from hullwatch.detectors.verdicts import VERDICTS
from hullwatch.incidents.extent import QUIET_SECONDS
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.rule import alike
from hullwatch.incidents.rulebook import is_raised
from hullwatch.store.incidents.decisions import Decision


def with_decision(incident: Incident, uncovered: Sequence[Finding], decision: Decision | None) -> Incident:
    """The rules have been applied. A dismissal silences nothing that its rule does not."""
    if decision is None:
        return replace(incident, decision="", decided_before="")
    stands = bool(incident.dismissed_by) if decision.rule else not _is_new(uncovered, decision)
    return replace(incident, decision=decision.label * stands, decided_before=decision.label * (not stands))


def kinds_in(findings: Sequence[Finding]) -> frozenset[str]:
    """The raised behaviours. The model's verdicts are left out, since a confirmation itself brings them about."""
    raised = (each for each in findings if each.subject != VERDICTS.name and is_raised(each))
    return frozenset(kind for each in raised for kind in alike(each.kind))


def _is_new(findings: Sequence[Finding], decision: Decision) -> bool:
    """A new kind of activity, or any after a quiet spell."""
    if (until := decision.seen_until) is None:
        return False
    for start, end in sorted((max(each.start, each.resumed), each.end) for each in findings):
        if start > until + QUIET_SECONDS:
            return True
        until = max(until, end)
    return not kinds_in(findings) <= decision.seen_kinds
