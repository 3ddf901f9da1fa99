"""Which stored connections belong to an incident, with those that came before there was evidence enough to open it."""

from collections.abc import Sequence

import numpy as np

from hullwatch.data.arrays import Bools, Floats, Strings
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.registry import SUBJECTS
from hullwatch.profiles.columns import Columns


def members(id_: str, findings: Sequence[Finding], columns: Columns, times: Floats, incidents: Strings) -> Bools:
    """The connections that it counts. `incidents` are those that they were given when they arrived."""
    flows, found = columns.flows, np.asarray(incidents == id_)
    for subject in {finding.subject for finding in findings if finding.key}:
        own = [finding for finding in findings if finding.subject == subject]
        taken, keys = SUBJECTS[subject].keys(columns)
        taken = taken & flows.site.equals(own[0].site)
        taken = taken & np.isin(keys, np.array([finding.key for finding in own], np.uint64))
        present = set(keys[taken].tolist())
        for finding in (finding for finding in own if finding.key in present):
            found |= taken & (keys == finding.key) & (finding.start <= times) & (times <= finding.end)
    # A report on an open connection stands for it only until its last record has come.
    ended = any(finding.connections for finding in findings)
    return np.asarray(found & ~(flows.repeated > 0) & ~((flows.ongoing == 1) & ended))
