"""Which connections belong to an incident, with those that came before there was evidence enough to open it."""

from collections.abc import Sequence

import numpy as np

from hullwatch.behaviours.subjects import Subjects
from hullwatch.data.arrays import Bools, Floats, Strings
from hullwatch.incidents.incident import Finding


def members(id_: str, findings: Sequence[Finding], subjects: Subjects, times: Floats, incidents: Strings) -> Bools:
    """`incidents` are those that the connections were given when they arrived."""
    earlier = profiled(findings, subjects, times) & ~subjects.flows.finding.known
    return np.asarray(((incidents == id_) | earlier) & (subjects.flows.repeated != 1))


def profiled(findings: Sequence[Finding], subjects: Subjects, times: Floats) -> Bools:
    """The connections that the profiles of these findings took, from each one's start to its end."""
    found, flows = np.zeros(len(times), bool), subjects.flows
    for subject, site in {(finding.subject, finding.site) for finding in findings}:
        own = [finding for finding in findings if (finding.subject, finding.site) == (subject, site)]
        taken, keys = subjects.of(subject)
        taken = taken & flows.site.equals(site) if site else taken
        taken = taken & np.isin(keys, np.array([finding.key for finding in own], np.uint64))
        present = set(keys[taken].tolist())
        for finding in (finding for finding in own if finding.key in present):
            found |= taken & (keys == finding.key) & (finding.start <= times) & (times <= finding.end)
    return found
