"""Rules that silence alerts, such as an authorised scanner's."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from hullwatch.config.pipeline import normalize_label
from hullwatch.config.sections import Suppression
from hullwatch.data.arrays import Bools
from hullwatch.data.flows import Flows
from hullwatch.data.verdicts import Verdicts


def suppressed(rules: Sequence[Suppression], flows: Flows, verdicts: Verdicts, now: float) -> Bools:
    silenced = np.zeros(len(flows), dtype=bool)
    for rule in rules:
        if rule.until and rule.until < datetime.fromtimestamp(now, UTC).date():
            continue
        matches = verdicts.alerts
        if rule.class_:
            matches &= (verdicts.classes == rule.class_) | (verdicts.classes == normalize_label(rule.class_))
        if rule.port is not None:
            matches &= flows.destination_port == rule.port
        for addresses, network in ((flows.source_ip, rule.source), (flows.destination_ip, rule.destination)):
            if network:
                matches &= addresses.within(network)
        silenced |= matches
    return silenced
